//! Attribute values that refer to nothing. The key decides the syntax.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_while1};
use nom::character::complete::char;
use nom::combinator::{opt, recognize};
use nom::multi::{many0, separated_list0};
use nom::sequence::{delimited, preceded, separated_pair, terminated};

use super::shape::shape_text;
use super::token::{
    Parsed, consumed, expect, group, integer, keyword, raw_block, skip_trivia, string, symbol, word,
};
use crate::Alias;

pub(crate) fn value<'a>(key: &str, input: &'a str) -> Parsed<'a, &'a str> {
    let input = skip_trivia(input);
    match key {
        "backend_config" => alt((string, raw_block)).parse(input),
        "frontend_attributes" => recognize(frontend_attributes).parse(input),
        "literal" => recognize(literal).parse(input),
        // The comma before `device_ids` belongs to the mesh.
        "replica_groups" => {
            recognize((run, opt((symbol(','), keyword("device_ids"), char('='), run)))).parse(input)
        }
        _ => run(input),
    }
}

/// The keys and values of `{a="1", b={raw}}`.
pub(crate) fn frontend_attributes(input: &str) -> Parsed<'_, Vec<(&str, &str)>> {
    let entry = separated_pair(word, symbol('='), expect("a string or a block", alt((string, raw_block))));
    delimited(symbol('{'), separated_list0(symbol(','), entry), expect("`,` or `}`", symbol('}')))
        .parse(input)
}

/// The keys and values of `{a="x" b=3}`, the syntax of metadata and of stack-frame rows.
pub(crate) fn fields(input: &str) -> Parsed<'_, Vec<(&str, &str)>> {
    let field = separated_pair(word, symbol('='), alt((string, group, bare)));
    delimited(symbol('{'), many0(terminated(field, opt(symbol(',')))), symbol('}')).parse(input)
}

pub(crate) fn aliases(input: &str) -> Parsed<'_, Vec<Alias>> {
    let path = || delimited(symbol('{'), separated_list0(symbol(','), integer), symbol('}'));
    let kind = opt((symbol(','), word));
    let input_part =
        delimited(symbol('('), separated_pair(integer, symbol(','), path()), (kind, symbol(')')));
    let entry = separated_pair(path(), symbol(':'), input_part)
        .map(|(output_path, (input, input_path))| Alias { output_path, input, input_path });
    delimited(symbol('{'), separated_list0(symbol(','), entry), symbol('}')).parse(input)
}

/// Protobuf reads JSON whose keys have no quotes, as XLA's own tests write it. serde_json does not.
pub(crate) fn with_quoted_keys(mut json: &str) -> String {
    let mut quoted = String::with_capacity(json.len());
    while let Some(first) = json.chars().next() {
        let (rest, token) = match first {
            '"' => string(json).unwrap_or(("", json)),
            'a'..='z' | 'A'..='Z' | '_' => word(json).unwrap_or(("", json)),
            _ => (&json[first.len_utf8()..], &json[..first.len_utf8()]),
        };
        let is_bare_key = first.is_ascii_alphabetic() && rest.trim_ascii_start().starts_with(':');
        quoted.extend(if is_bare_key { ["\"", token, "\""] } else { ["", token, ""] });
        json = rest;
    }
    quoted
}

fn literal(input: &str) -> Parsed<'_, &str> {
    alt((group, preceded(shape_text, run))).parse(input)
}

/// Numbers and number-like words: `-1e+05`, `2x2`, `b01f_01io->b01f`.
fn bare(input: &str) -> Parsed<'_, &str> {
    take_while1(|c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '+' | '-' | '>' | '?' | '%'))(
        skip_trivia(input),
    )
}

/// A value such as `[2,2]<=[2,2]T(1,0)`. No instruction starts with a bracket, so one continues the
/// value even after a space. A word continues it only directly after `]`.
fn run(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    let (mut rest, mut last) = match input.as_bytes() {
        [b'(' | b'[' | b'{', ..] => group(input),
        [b'"' | b'\'', ..] => string(input),
        _ => bare(input),
    }?;
    loop {
        let glued_word = last.ends_with(']') && rest.starts_with(|c: char| c.is_ascii_alphabetic());
        if !glued_word && !skip_trivia(rest).starts_with(['(', '[', '{', '<']) {
            return Ok((rest, consumed(input, rest)));
        }
        let next =
            if glued_word { opt(bare).parse(rest)? } else { opt(alt((group, iota_arrow))).parse(rest)? };
        match next {
            (after, Some(part)) => (rest, last) = (after, part),
            (_, None) => return Ok((rest, consumed(input, rest))),
        }
    }
}

fn iota_arrow(input: &str) -> Parsed<'_, &str> {
    tag("<=")(skip_trivia(input))
}
