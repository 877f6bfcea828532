//! Tokens, and the error type that the grammar's parsers share.

use nom::character::complete::usize as decimal;
use nom::{Err, IResult, Parser};

use super::MAX_NESTING;
use crate::ErrorKind;

pub(crate) type Parsed<'a, T> = IResult<&'a str, T, Fault<'a>>;

#[derive(Debug)]
pub(crate) struct Fault<'a> {
    pub at: &'a str,
    pub kind: ErrorKind,
    /// `None` where another branch of the grammar may still match.
    message: Option<Box<str>>,
}

impl Fault<'_> {
    pub fn message(&self) -> &str {
        self.message.as_deref().unwrap_or("unexpected text")
    }
}

impl<'a> nom::error::ParseError<&'a str> for Fault<'a> {
    fn from_error_kind(at: &'a str, _: nom::error::ErrorKind) -> Self {
        Self { at, kind: ErrorKind::Invalid, message: None }
    }

    fn append(_: &'a str, _: nom::error::ErrorKind, other: Self) -> Self {
        other
    }
}

fn no_match<T>(at: &str) -> Parsed<'_, T> {
    Err(Err::Error(Fault { at, kind: ErrorKind::Invalid, message: None }))
}

/// An error that no other branch of the grammar may recover from.
#[cold]
pub(crate) fn fatal<'a>(at: &'a str, message: impl Into<Box<str>>) -> Err<Fault<'a>> {
    fatal_as(ErrorKind::Invalid, at, message)
}

#[cold]
pub(crate) fn fatal_as<'a>(kind: ErrorKind, at: &'a str, message: impl Into<Box<str>>) -> Err<Fault<'a>> {
    Err::Failure(Fault { at: skip_trivia(at), kind, message: Some(message.into()) })
}

#[cold]
fn unclosed<'a>(what: &str, at: &'a str) -> Err<Fault<'a>> {
    fatal_as(ErrorKind::UnexpectedEnd, at, format!("this {what} is never closed"))
}

#[cold]
fn missing<'a>(what: &str, input: &'a str) -> Err<Fault<'a>> {
    match skip_trivia(input) {
        "" => fatal_as(ErrorKind::UnexpectedEnd, input, format!("expected {what}, but the text ends here")),
        rest if rest.starts_with("/*") => unclosed("comment", input),
        _ => fatal(input, format!("expected {what}")),
    }
}

pub(crate) fn expect<'a, T>(
    what: &'static str,
    mut parser: impl Parser<&'a str, Output = T, Error = Fault<'a>>,
) -> impl FnMut(&'a str) -> Parsed<'a, T> {
    #[inline(always)]
    move |input| match parser.parse(input) {
        Err(Err::Error(_)) => Err(missing(what, input)),
        other => other,
    }
}

/// A set of bytes. Nearly all of a dump passes through tests of these, so they are tables.
struct Bytes([bool; 256]);

impl Bytes {
    const fn of(members: &[u8]) -> Self {
        let (mut table, mut index) = ([false; 256], 0);
        while index < members.len() {
            table[members[index] as usize] = true;
            index += 1;
        }
        Self(table)
    }

    fn has(&self, byte: u8) -> bool {
        self.0[byte as usize]
    }
}

static IN_WORD: Bytes = Bytes::of(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
static MATTERS_IN_GROUP: Bytes = Bytes::of(b"()[]{}\"'/");
static MATTERS_IN_BLOCK: Bytes = Bytes::of(b"{}\"");

/// What follows the leading bytes that pass `test`, and those. It must treat all non-ASCII bytes alike.
#[inline]
pub(crate) fn leading(input: &str, test: impl Fn(u8) -> bool) -> (&str, &str) {
    let (passed, rest) = input.split_at(input.bytes().position(|byte| !test(byte)).unwrap_or(input.len()));
    (rest, passed)
}

pub(crate) fn deeper(input: &str, depth: usize) -> Result<usize, Err<Fault<'_>>> {
    if depth < MAX_NESTING {
        return Ok(depth + 1);
    }
    Err(fatal_as(
        ErrorKind::OverLimit,
        input,
        format!("nested deeper than the limit of {MAX_NESTING} levels"),
    ))
}

/// The part of `from` that lies before its suffix `rest`.
pub(crate) fn consumed<'a>(from: &'a str, rest: &str) -> &'a str {
    &from[..from.len() - rest.len()]
}

/// Skips white space and comments, which may sit between any two tokens.
#[inline(always)]
pub(crate) fn skip_trivia(input: &str) -> &str {
    match input.as_bytes() {
        [b'!'..=b'.' | b'0'..=b'~', ..] => input,
        [b' ', b'!'..=b'.' | b'0'..=b'~', ..] => &input[1..],
        [b'\n', b' ', b' ', b'!'..=b'.' | b'0'..=b'~', ..] => &input[3..],
        _ => skip_any_trivia(input),
    }
}

fn skip_any_trivia(mut input: &str) -> &str {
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

/// `symbol` is ASCII.
#[inline]
pub(crate) fn symbol<'a>(symbol: char) -> impl FnMut(&'a str) -> Parsed<'a, char> {
    #[inline(always)]
    move |input| match skip_trivia(input) {
        rest if rest.as_bytes().first() == Some(&(symbol as u8)) => Ok((&rest[1..], symbol)),
        _ => no_match(input),
    }
}

#[inline]
pub(crate) fn word(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    match input.as_bytes() {
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => Ok(leading(input, |byte| IN_WORD.has(byte))),
        _ => no_match(input),
    }
}

/// Matches the whole word, as `ROOT.1` is an ordinary name.
pub(crate) fn keyword<'a>(keyword: &'static str) -> impl FnMut(&'a str) -> Parsed<'a, &'a str> {
    move |input| match word(input)? {
        (rest, found) if found == keyword => Ok((rest, found)),
        _ => no_match(input),
    }
}

/// A word with `=` directly after it.
pub(crate) fn key(input: &str) -> Parsed<'_, &str> {
    let (rest, key) = word(input)?;
    rest.strip_prefix('=').map_or_else(|| no_match(input), |rest| Ok((rest, key)))
}

/// A name without its optional `%` or `:`.
pub(crate) fn name(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    let (rest, name) = word(input.strip_prefix('%').unwrap_or(input))?;
    Ok((rest.strip_prefix(':').unwrap_or(rest), name))
}

pub(crate) fn integer(input: &str) -> Parsed<'_, usize> {
    decimal(skip_trivia(input))
}

/// A string in either kind of quotes, with them.
pub(crate) fn string(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    let [quote @ (b'"' | b'\''), ..] = *input.as_bytes() else { return no_match(input) };
    let mut at = 1;
    while let Some(ahead) = input.as_bytes().get(at..).and_then(|rest| memchr::memchr2(quote, b'\\', rest)) {
        at += ahead + 1;
        if input.as_bytes()[at - 1] == quote {
            return Ok((&input[at..], &input[..at]));
        }
        at += 1;
    }
    Err(unclosed("string", input))
}

/// A bracketed tree of tokens, with its brackets.
pub(crate) fn group(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    if !input.starts_with(['(', '[', '{']) {
        return no_match(input);
    }
    let mut closers = [0; MAX_NESTING];
    let (mut depth, mut rest) = (0, input);
    while let Some(at) = rest.bytes().position(|byte| MATTERS_IN_GROUP.has(byte)) {
        let here = &rest[at..];
        rest = &here[1..];
        match here.as_bytes()[0] {
            b'"' | b'\'' => rest = string(here)?.0,
            b'/' if rest.starts_with(['/', '*']) => {
                rest = skip_trivia(here);
                if rest.starts_with("/*") {
                    return Err(unclosed("comment", rest));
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
    Err(unclosed("bracket", input))
}

/// Raw text in braces. Only braces and double quotes mean anything there; comments do not.
pub(crate) fn raw_block(input: &str) -> Parsed<'_, &str> {
    let input = skip_trivia(input);
    let Some(mut rest) = input.strip_prefix('{') else { return no_match(input) };
    let mut depth = 1_usize;
    while let Some(at) = rest.bytes().position(|byte| MATTERS_IN_BLOCK.has(byte)) {
        let here = &rest[at..];
        rest = &here[1..];
        match here.as_bytes()[0] {
            b'"' => rest = string(here)?.0,
            b'{' => depth += 1,
            _ if depth == 1 => return Ok((rest, consumed(input, rest))),
            _ => depth -= 1,
        }
    }
    Err(unclosed("brace", input))
}
