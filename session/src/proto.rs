//! Reads a module's name from XLA's `HloModuleProto`. The field's number is that of `hlo.proto`.

use prost::Message;

#[derive(Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

/// XLA's own parser would log warnings of an autotuner's trial module.
pub fn module_name(proto: &[u8]) -> String {
    Named::decode(proto).unwrap_or_default().name
}
