//! The grammar of shapes.

use nom::Parser;
use nom::multi::separated_list0;

use super::token::{Parsed, consumed, deeper, expect, group, leading, skip_trivia, symbol, word};
use crate::Shape;

pub(crate) fn shape(input: &str, depth: usize) -> Parsed<'_, Shape<'_>> {
    if let Ok((rest, _)) = symbol('(')(input) {
        let depth = deeper(input, depth)?;
        let (rest, elements) = separated_list0(symbol(','), |i| shape(i, depth)).parse(rest)?;
        let (rest, _) = expect("`,` or `)` in a tuple shape", symbol(')'))(rest)?;
        return Ok((rest, Shape::Tuple(elements)));
    }
    let (rest, element_type) = word(input)?;
    if let ("b", Ok((rest, _))) = (element_type, symbol('(')(rest)) {
        let (rest, inner) = shape(rest, deeper(input, depth)?)?;
        let (rest, _) = expect("`)` after a buffer's shape", symbol(')'))(rest)?;
        return Ok((rest, Shape::Buffer(Box::new(inner))));
    }
    let (rest, _) = symbol('[')(rest)?;
    let (inside, mut rest) = (rest, rest);
    loop {
        (rest, _) = leading(rest, |byte| matches!(byte, b'0'..=b'9' | b',' | b'<' | b'=' | b'?'));
        match skip_trivia(rest) {
            after if after.len() < rest.len() => rest = after,
            _ => break,
        }
    }
    let dimensions = consumed(inside, rest);
    let (rest, _) = expect("a size or `]`", symbol(']'))(rest)?;
    // A brace after a shape opens a layout only before a number or `:`; otherwise it opens a body.
    let opens_layout =
        |(inside, _)| skip_trivia(inside).starts_with(|c: char| c.is_ascii_digit() || c == ':');
    let (rest, layout) = match symbol('{')(rest).is_ok_and(opens_layout) {
        true => group(rest).map(|(rest, layout)| (rest, Some(layout)))?,
        false => (rest, None),
    };
    Ok((rest, Shape::Array { element_type, dimensions, layout }))
}

pub(crate) fn shape_text(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    let (rest, _) = shape(input, 0)?;
    Ok((rest, consumed(input, rest)))
}
