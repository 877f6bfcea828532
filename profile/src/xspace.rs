//! The messages of an `xplane.pb`, as far as hloprof reads or writes them.

use std::borrow::Cow;
use std::collections::BTreeMap;

pub const GPU_PLANE: &str = "/device:GPU:";
/// The stat of a module's metadata that holds its HLO.
pub const HLO_PROTO: &str = "Hlo Proto";

#[derive(Clone, PartialEq, prost::Message)]
pub struct Space {
    #[prost(message, repeated, tag = "1")]
    pub planes: Vec<Plane>,
    #[prost(string, repeated, tag = "3")]
    pub warnings: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub hostnames: Vec<String>,
}

/// A device, or a host.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Plane {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "3")]
    pub lines: Vec<Line>,
    #[prost(btree_map = "int64, message", tag = "4")]
    pub event_metadata: BTreeMap<i64, Metadata>,
    #[prost(btree_map = "int64, message", tag = "5")]
    pub stat_metadata: BTreeMap<i64, Metadata>,
    #[prost(message, repeated, tag = "6")]
    pub stats: Vec<Stat>,
}

/// A stream, or a thread.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Line {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(int64, tag = "3")]
    pub timestamp_ns: i64,
    #[prost(message, repeated, tag = "4")]
    pub events: Vec<Event>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Event {
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    /// From its line's timestamp. An event without one is a count, so a zero must be written too.
    #[prost(int64, optional, tag = "2")]
    pub offset_ps: Option<i64>,
    #[prost(int64, tag = "3")]
    pub duration_ps: i64,
    #[prost(message, repeated, tag = "4")]
    pub stats: Vec<Stat>,
}

/// Of an event, or of a stat, which has no `stats`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Metadata {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub stats: Vec<Stat>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Stat {
    #[prost(int64, tag = "1")]
    pub metadata_id: i64,
    #[prost(oneof = "Value", tags = "2, 3, 4, 5, 6, 7")]
    pub value: Option<Value>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Value {
    #[prost(double, tag = "2")]
    Double(f64),
    #[prost(uint64, tag = "3")]
    Unsigned(u64),
    #[prost(int64, tag = "4")]
    Signed(i64),
    /// UTF-8 by XLA's definition, which its own tracers do not always keep to.
    #[prost(bytes, tag = "5")]
    Text(Vec<u8>),
    #[prost(bytes, tag = "6")]
    Bytes(Vec<u8>),
    /// The text is the name of the stat metadata with this id.
    #[prost(uint64, tag = "7")]
    Reference(u64),
}

impl Plane {
    pub(crate) fn events(&self) -> impl Iterator<Item = (&Line, &Event)> {
        self.lines.iter().flat_map(|line| line.events.iter().map(move |event| (line, event)))
    }

    pub fn name_of(&self, event: &Event) -> &str {
        self.event_metadata.get(&event.metadata_id).map_or("", |metadata| &metadata.name)
    }

    fn stat_name(&self, id: i64) -> Option<&str> {
        self.stat_metadata.get(&id).map(|metadata| metadata.name.as_str())
    }

    pub fn stat<'p>(&self, stats: &'p [Stat], key: &str) -> Option<&'p Value> {
        stats.iter().find(|stat| self.stat_name(stat.metadata_id) == Some(key))?.value.as_ref()
    }

    /// A stat as text, whether it is text or a number.
    pub fn shown<'p>(&'p self, stats: &'p [Stat], key: &str) -> Option<Cow<'p, str>> {
        Some(match self.stat(stats, key)? {
            Value::Text(text) => String::from_utf8_lossy(text),
            Value::Reference(id) => self.stat_name(*id as i64)?.into(),
            Value::Double(number) => number.to_string().into(),
            Value::Unsigned(number) => number.to_string().into(),
            Value::Signed(number) => number.to_string().into(),
            Value::Bytes(_) => return None,
        })
    }
}
