//! XLA's HLO text, parsed without loss.
//!
//! A [`Module`] owns its text and indexes it, so printing gives the input back byte for byte and an
//! [`Editor`] changes only what it is told to.
//!
//! ```
//! use hlo_parser::Module;
//!
//! let text = "ENTRY main {\n  x = f32[4] parameter(0)\n  ROOT y = f32[4] negate(x) // why\n}";
//! let module = Module::parse(text)?;
//! let root = module.entry().root();
//! assert_eq!((root.name(), root.opcode()), ("y", "negate"));
//! assert_eq!(module.to_string(), text);
//! # Ok::<(), hlo_parser::ParseError>(())
//! ```

mod alias;
mod attributes;
mod backend_config;
mod edit;
mod effects;
mod error;
mod grammar;
mod literal;
mod metadata;
mod module;
mod opcode;
mod pasted;
mod shape;
mod signature;
mod tree;

pub use alias::Alias;
pub use attributes::FusionKind;
pub use backend_config::BackendConfig;
pub use edit::Editor;
pub use error::{ErrorKind, ParseError};
pub use grammar::{MAX_ATTRIBUTES, MAX_BYTES, MAX_NESTING, leading_comments};
pub use metadata::SourceLine;
pub use module::{Attribute, Computation, Instruction, Module, Operand, hash_name};
pub use opcode::{Effort, OpClass};
pub use pasted::Mended;
pub use shape::{Shape, bits};
pub use signature::Signature;
pub use tree::{ComputationId, InstructionId, Span};
