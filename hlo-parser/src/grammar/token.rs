//! Tokens, and the error type that the grammar's parsers share.

use std::borrow::Cow;

use nom::branch::alt;
use nom::bytes::complete::take_while1;
use nom::character::complete::{char, satisfy, usize as decimal};
use nom::combinator::{opt, peek, verify};
use nom::error::ErrorKind;
use nom::sequence::{preceded, terminated};
use nom::{Err, IResult, Parser};

use super::MAX_NESTING;

pub(crate) type Parsed<'a, T> = IResult<&'a str, T, Fault<'a>>;

#[derive(Debug)]
pub(crate) struct Fault<'a> {
    pub at: &'a str,
    pub message: Cow<'static, str>,
}

impl<'a> nom::error::ParseError<&'a str> for Fault<'a> {
    fn from_error_kind(at: &'a str, _: ErrorKind) -> Self {
        Self { at, message: "unexpected text".into() }
    }

    fn append(_: &'a str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

/// An error that no other branch of the grammar may recover from.
pub(crate) fn fatal<'a>(at: &'a str, message: impl Into<Cow<'static, str>>) -> Err<Fault<'a>> {
    Err::Failure(Fault { at: skip_trivia(at), message: message.into() })
}

pub(crate) fn expect<'a, T>(
    what: &'static str,
    mut parser: impl Parser<&'a str, Output = T, Error = Fault<'a>>,
) -> impl FnMut(&'a str) -> Parsed<'a, T> {
    move |input| match parser.parse(input) {
        Err(Err::Error(_)) => Err(match skip_trivia(input) {
            "" => fatal(input, format!("expected {what}, but the text ends here")),
            rest if rest.starts_with("/*") => fatal(input, "this comment is never closed"),
            _ => fatal(input, format!("expected {what}")),
        }),
        other => other,
    }
}

pub(crate) fn deeper(input: &str, depth: usize) -> Result<usize, Err<Fault<'_>>> {
    if depth < MAX_NESTING {
        Ok(depth + 1)
    } else {
        Err(fatal(input, format!("nested deeper than the limit of {MAX_NESTING} levels")))
    }
}

/// The part of `from` that lies before its suffix `rest`.
pub(crate) fn consumed<'a>(from: &'a str, rest: &str) -> &'a str {
    &from[..from.len() - rest.len()]
}

/// Skips white space and comments, which may sit between any two tokens.
pub(crate) fn skip_trivia(mut input: &str) -> &str {
    loop {
        input = input.trim_ascii_start();
        input = match input.as_bytes() {
            [b'/', b'/', ..] => input.split_once('\n').map_or(&input[input.len()..], |(_, rest)| rest),
            [b'/', b'*', ..] => match input[2..].split_once("*/") {
                Some((_, rest)) => rest,
                None => return input,
            },
            _ => return input,
        };
    }
}

pub(crate) fn symbol<'a>(symbol: char) -> impl FnMut(&'a str) -> Parsed<'a, char> {
    move |input| char(symbol).parse(skip_trivia(input))
}

pub(crate) fn word(input: &str) -> Parsed<'_, &str> {
    preceded(
        peek(satisfy(|c| c.is_ascii_alphabetic() || c == '_')),
        take_while1(|c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')),
    )
    .parse(skip_trivia(input))
}

/// Matches the whole word, as `ROOT.1` is an ordinary name.
pub(crate) fn keyword<'a>(keyword: &'static str) -> impl FnMut(&'a str) -> Parsed<'a, &'a str> {
    move |input| verify(word, |found: &str| found == keyword).parse(input)
}

/// A name without its optional `%` or `:`.
pub(crate) fn name(input: &str) -> Parsed<'_, &str> {
    terminated(alt((preceded(symbol('%'), word), word)), opt(char(':'))).parse(input)
}

pub(crate) fn integer(input: &str) -> Parsed<'_, usize> {
    decimal(skip_trivia(input))
}

/// A string in either kind of quotes, with them.
pub(crate) fn string(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    let (_, quote) = alt((char('"'), char('\''))).parse(input)?;
    let mut bytes = input.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        if byte == b'\\' {
            bytes.next();
        } else if byte == quote as u8 {
            return Ok((&input[at + 1..], &input[..=at]));
        }
    }
    Err(fatal(input, "this string is never closed"))
}

/// A bracketed tree of tokens, with its brackets.
pub(crate) fn group(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    satisfy(|c| matches!(c, '(' | '[' | '{')).parse(input)?;
    let mut closers = [0; MAX_NESTING];
    let (mut depth, mut rest) = (0, input);
    while let Some(at) = rest.bytes().position(|byte| b"()[]{}\"'/".contains(&byte)) {
        let here = &rest[at..];
        rest = &here[1..];
        match here.as_bytes()[0] {
            b'"' | b'\'' => rest = string(here)?.0,
            b'/' if rest.starts_with(['/', '*']) => {
                rest = skip_trivia(here);
                if rest.starts_with("/*") {
                    return Err(fatal(rest, "this comment is never closed"));
                }
            }
            b'/' => {}
            opener @ (b'(' | b'[' | b'{') => {
                depth = deeper(here, depth)?;
                closers[depth - 1] = match opener {
                    b'(' => b')',
                    b'[' => b']',
                    _ => b'}',
                };
            }
            closer => {
                depth -= 1;
                if closer != closers[depth] {
                    return Err(fatal(here, format!("expected `{}`", closers[depth] as char)));
                }
                if depth == 0 {
                    return Ok((rest, consumed(input, rest)));
                }
            }
        }
    }
    Err(fatal(input, "this bracket is never closed"))
}

/// Raw text in braces. Only braces and double quotes mean anything there; comments do not.
pub(crate) fn raw_block(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    let (mut rest, _) = char('{').parse(input)?;
    let mut depth = 1_usize;
    while let Some(at) = rest.bytes().position(|byte| matches!(byte, b'{' | b'}' | b'"')) {
        let here = &rest[at..];
        rest = &here[1..];
        match here.as_bytes()[0] {
            b'"' => rest = string(here)?.0,
            b'{' => depth += 1,
            _ if depth == 1 => return Ok((rest, consumed(input, rest))),
            _ => depth -= 1,
        }
    }
    Err(fatal(input, "this brace is never closed"))
}
