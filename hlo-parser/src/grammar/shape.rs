//! The grammar of shapes.

use nom::Parser;
use nom::combinator::{opt, verify};
use nom::multi::separated_list0;
use nom::sequence::delimited;

use super::token::{Parsed, deeper, expect, group, keyword, skip_trivia, symbol, word};
use crate::Shape;

pub(crate) fn shape(input: &str, depth: usize) -> Parsed<'_, Shape<'_>> {
    if let Ok((rest, _)) = symbol('(')(input) {
        let depth = deeper(input, depth)?;
        let (rest, elements) = separated_list0(symbol(','), |i| shape(i, depth)).parse(rest)?;
        let (rest, _) = expect("`,` or `)` in a tuple shape", symbol(')'))(rest)?;
        return Ok((rest, Shape::Tuple(elements)));
    }
    if let Ok((rest, _)) = (keyword("b"), symbol('(')).parse(input) {
        let (rest, inner) = shape(rest, deeper(input, depth)?)?;
        let (rest, _) = expect("`)` after a buffer's shape", symbol(')'))(rest)?;
        return Ok((rest, Shape::Buffer(Box::new(inner))));
    }
    let (rest, element_type) = word(input)?;
    let (rest, dimensions) =
        delimited(symbol('['), dimensions, expect("a size or `]`", symbol(']'))).parse(rest)?;
    let (rest, layout) = opt(layout).parse(rest)?;
    Ok((rest, Shape::Array { element_type, dimensions, layout }))
}

fn dimensions(input: &str) -> Parsed<'_, &str> {
    nom::bytes::complete::take_while(|c: char| {
        c.is_ascii_digit() || c.is_ascii_whitespace() || ",<=?".contains(c)
    })(input)
}

/// A brace after a shape opens a layout only before a number or `:`; otherwise it opens a body.
fn layout(input: &str) -> Parsed<'_, &str> {
    verify((symbol('{'), nom::combinator::rest), |(_, inside): &(char, &str)| {
        skip_trivia(inside).starts_with(|c: char| c.is_ascii_digit() || c == ':')
    })
    .parse(input)?;
    group(input)
}
