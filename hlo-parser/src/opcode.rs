//! The one table of opcodes.

/// What an opcode does when it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OpClass {
    /// Names or reinterprets a value; nothing runs.
    #[default]
    Free,
    /// Each output element depends on the same element of each operand.
    Elementwise,
    /// Moves, repeats or numbers elements.
    Movement,
    /// Combines many elements into one.
    Reduction,
    /// Writes into its leading operands.
    InPlace,
    /// A matrix product or a convolution.
    Matmul,
    Fusion,
    /// Runs other computations op by op.
    ControlFlow,
    AsyncStart,
    AsyncUpdate,
    AsyncDone,
    /// Library calls, collectives, I/O, and opcodes newer than this table.
    Other,
}

impl OpClass {
    pub fn of(opcode: &str) -> Self {
        match opcode {
            "parameter" | "constant" | "tuple" | "get-tuple-element" | "bitcast" | "after-all"
            | "add-dependency" | "opt-barrier" | "domain" => Self::Free,

            "abs"
            | "acos"
            | "acosh"
            | "add"
            | "and"
            | "asin"
            | "asinh"
            | "atan2"
            | "atanh"
            | "bitcast-convert"
            | "cbrt"
            | "ceil"
            | "clamp"
            | "compare"
            | "complex"
            | "convert"
            | "cosh"
            | "cosine"
            | "count-leading-zeros"
            | "divide"
            | "erf"
            | "exp2"
            | "exponential"
            | "exponential-minus-one"
            | "floor"
            | "fma"
            | "imag"
            | "is-finite"
            | "log"
            | "log-plus-one"
            | "log2"
            | "logistic"
            | "map"
            | "maximum"
            | "minimum"
            | "mulhi"
            | "multiply"
            | "negate"
            | "not"
            | "or"
            | "popcnt"
            | "power"
            | "real"
            | "reduce-precision"
            | "remainder"
            | "round-nearest-afz"
            | "round-nearest-even"
            | "rsqrt"
            | "select"
            | "shift-left"
            | "shift-right-arithmetic"
            | "shift-right-logical"
            | "sign"
            | "sine"
            | "sinh"
            | "sqrt"
            | "stochastic-convert"
            | "subtract"
            | "tan"
            | "tanh"
            | "xor" => Self::Elementwise,

            "broadcast" | "concatenate" | "copy" | "dynamic-slice" | "gather" | "iota" | "pad"
            | "reshape" | "reverse" | "slice" | "transpose" => Self::Movement,

            "reduce" | "reduce-window" => Self::Reduction,
            "dynamic-update-slice" | "scatter" => Self::InPlace,
            "dot" | "ragged-dot" | "scaled-dot" | "convolution" => Self::Matmul,
            "fusion" => Self::Fusion,
            "call" | "conditional" | "while" => Self::ControlFlow,

            "send" | "recv" => Self::AsyncStart,
            _ if opcode.ends_with("-start") => Self::AsyncStart,
            _ if opcode.ends_with("-update") => Self::AsyncUpdate,
            _ if opcode.ends_with("-done") => Self::AsyncDone,
            _ => Self::Other,
        }
    }

    pub fn is_async(self) -> bool {
        matches!(self, Self::AsyncStart | Self::AsyncUpdate | Self::AsyncDone)
    }

    /// Whether it needs other devices. That holds for an async one's start and done too.
    pub fn is_collective(opcode: &str) -> bool {
        [
            "all-gather",
            "all-reduce",
            "all-to-all",
            "collective-",
            "ragged-all-to-all",
            "reduce-scatter",
            "send",
            "recv",
        ]
        .iter()
        .any(|start| opcode.starts_with(start))
    }
}

/// How much code an elementwise opcode becomes, on 32-bit floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// One machine instruction, or a few.
    Instruction,
    /// A routine that takes the same path for every value.
    Routine,
    /// A routine whose time depends on its arguments.
    Branching,
}

impl Effort {
    pub fn is_routine(opcode: &str) -> bool {
        Self::of(opcode) != Self::Instruction
    }

    pub fn of(opcode: &str) -> Self {
        match opcode {
            "divide" | "erf" | "exp2" | "exponential" | "log" | "log2" | "logistic" | "rsqrt" | "sqrt"
            | "tanh" => Self::Routine,
            "acos"
            | "acosh"
            | "asin"
            | "asinh"
            | "atan2"
            | "atanh"
            | "cbrt"
            | "cosh"
            | "cosine"
            | "exponential-minus-one"
            | "log-plus-one"
            | "power"
            | "remainder"
            | "sine"
            | "sinh"
            | "tan" => Self::Branching,
            _ => Self::Instruction,
        }
    }
}
