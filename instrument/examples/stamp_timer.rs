//! Parses, stamps and prints a file, and prints the seconds that it took, for `test_rewriter_speed.py`.
//!
//! Arguments: the file, how many calls to make (the last is reported), and optionally `describe`.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use hlo_parser::Module;
use hloprof_instrument::{Options, stamp};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, calls, describe @ ..] = arguments.as_slice() else {
        return Err("give a file and a count".into());
    };
    let options = Options { skip_descriptions: describe.is_empty(), ..Options::default() };
    let mut took = Duration::ZERO;
    for _ in 0..calls.parse()? {
        let (text, began) = (std::fs::read_to_string(path)?, Instant::now());
        black_box(stamp(&Module::parse(text)?, &options)?.text);
        took = began.elapsed();
    }
    println!("{}", took.as_secs_f64());
    Ok(())
}
