//! Typed access to `backend_config`, which is a protobuf message written as JSON.

use serde_json::Value;

use crate::Instruction;
use crate::grammar::value::with_quoted_keys;

/// An op's `backend_config`. It has no fields if that is absent, or is not JSON, as an FFI call's is not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackendConfig(Value);

impl Instruction<'_> {
    /// Parses it on each call.
    pub fn backend_config(self) -> BackendConfig {
        let parse = |text: String| {
            serde_json::from_str(&text).or_else(|_| serde_json::from_str(&with_quoted_keys(&text))).ok()
        };
        BackendConfig(self.text_attribute("backend_config").and_then(parse).unwrap_or_default())
    }
}

impl BackendConfig {
    /// The emitter or library of a custom fusion, such as `__triton` or `__cudnn$fusion`.
    pub fn fusion_kind(&self) -> Option<&str> {
        self.field("fusion_backend_config", "kind").or_else(|| self.0["fusion_config"].get("kind"))?.as_str()
    }

    /// The warps in each block of a fusion that Triton tiles.
    pub fn num_warps(&self) -> Option<u64> {
        integer(&self.field("fusion_backend_config", "block_level_fusion_config")?["num_warps"])
    }

    /// Of a call of cuBLAS.
    pub fn lhs_contracting_dimensions(&self) -> Option<Vec<u64>> {
        self.dot_dimensions("lhs_contracting_dimensions")
    }

    pub fn lhs_batch_dimensions(&self) -> Option<Vec<u64>> {
        self.dot_dimensions("lhs_batch_dimensions")
    }

    fn dot_dimensions(&self, key: &str) -> Option<Vec<u64>> {
        let numbers = self.field("gemm_backend_config", "dot_dimension_numbers")?;
        numbers[key].as_array()?.iter().map(integer).collect()
    }

    /// Whether a call of cuBLAS also adds a bias, or applies an activation.
    pub fn has_epilogue(&self) -> bool {
        self.field("gemm_backend_config", "epilogue").is_some_and(|epilogue| epilogue != "DEFAULT")
    }

    /// Whether a call of cuBLAS multiplies at the highest precision, and so without tensor cores.
    pub fn has_highest_precision(&self) -> bool {
        let config = self.field("gemm_backend_config", "precision_config");
        config.is_some_and(|config| config["operand_precision"][0] == "HIGHEST")
    }

    /// Whether a collective's start blocks until it is done. `None` where XLA has not decided.
    pub fn is_sync(&self) -> Option<bool> {
        self.field("collective_backend_config", "is_sync")?.as_bool()
    }

    /// How often a `while` runs its body, where XLA could tell.
    pub fn known_trip_count(&self) -> Option<u64> {
        // Protobuf may leave out a field that is 0.
        self.0.get("known_trip_count")?.get("n").map_or(Some(0), integer)
    }

    /// The stream that XLA:GPU runs the op on.
    pub fn operation_queue_id(&self) -> Option<u64> {
        integer(&self.0["operation_queue_id"])
    }

    /// How XLA:CPU divides the op among threads.
    pub fn outer_dimension_partitions(&self) -> Option<Vec<u64>> {
        self.0["outer_dimension_partitions"].as_array()?.iter().map(integer).collect()
    }

    /// Older dumps have the fields of `message` at the top level.
    fn field(&self, message: &str, name: &str) -> Option<&Value> {
        self.0.get(message).unwrap_or(&self.0).get(name)
    }
}

/// Protobuf writes a 64-bit integer as a string, and reads either form.
fn integer(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
