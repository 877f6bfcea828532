//! The SQLite files of nsys and of rocprofv3.

mod nsys;
mod nsys_ranges;
mod rocpd;

use std::path::Path;

use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags};
use rustc_hash::FxHashMap;

use super::MOST_EVENTS;
use crate::sources::trace::events::TraceData;

const LARGEST: u64 = 32 << 30;
/// A view is a program, and may never end. Real ones take under a tenth of this.
const STEPS_FOR_A_BYTE: u64 = 20;
const STEPS_BETWEEN_CHECKS: i32 = 10_000;
const LONGEST_VALUE: i32 = 16 << 20;

struct Database(Connection);

/// Columns come and go between versions, so one that is missing reads as null.
struct Row<'r> {
    table: &'r str,
    columns: &'r FxHashMap<String, usize>,
    cells: &'r rusqlite::Row<'r>,
}

/// Names GPUs. Processes that share one do not share their steps, so each later one gets a device of its own.
struct Devices {
    platform: &'static str,
    names: FxHashMap<(u64, [Option<u64>; 2]), String>,
}

impl Devices {
    fn new(platform: &'static str) -> Self {
        Self { platform, names: FxHashMap::default() }
    }

    /// `process` is its machine's id and its own.
    fn name(&mut self, gpu: u64, process: [Option<u64>; 2]) -> &str {
        if !self.names.contains_key(&(gpu, process)) {
            let earlier = self.names.keys().filter(|(other, _)| *other == gpu).count();
            let suffix = if earlier > 0 { format!(".process{earlier}") } else { String::new() };
            self.names.insert((gpu, process), format!("{}:{gpu}{suffix}", self.platform));
        }
        &self.names[&(gpu, process)]
    }
}

fn unreadable(error: rusqlite::Error) -> String {
    match error.sqlite_error_code() {
        Some(ErrorCode::OperationInterrupted) => {
            "its views take more work than the limit for a file of its size".to_owned()
        }
        _ => format!(
            "it is a database that is damaged or cut short ({error}). Export it again, as with `nsys export` or `nsys stats`"
        ),
    }
}

impl Row<'_> {
    fn cell(&self, column: &str) -> Option<ValueRef<'_>> {
        self.cells.get_ref(*self.columns.get(column)?).ok()
    }

    fn number(&self, column: &str) -> Option<u64> {
        self.time(column).map(|number| number as u64)
    }

    fn small(&self, column: &str) -> Option<u32> {
        self.number(column)?.try_into().ok()
    }

    fn sizes(&self, columns: [&str; 3]) -> Option<[u32; 3]> {
        let [x, y, z] = columns.map(|column| self.small(column));
        Some([x?, y?, z?])
    }

    fn text(&self, column: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.cell(column)?.as_bytes().ok()?).into_owned())
    }

    fn missing(&self, column: &str) -> String {
        format!("a row of its table {} has no {column}", self.table)
    }

    /// Its start and its duration.
    fn times(&self) -> Result<(u64, f64), String> {
        let [start, end] = ["start", "end"].map(|it| self.time(it).ok_or_else(|| self.missing(it)));
        let (start, end) = (start?, end?);
        Ok((start.max(0) as u64, (i128::from(end) - i128::from(start)) as f64))
    }

    /// nsys counts from the start of its capture, and has some of the host's events before that.
    fn time(&self, column: &str) -> Option<i64> {
        self.cell(column)?.as_i64().ok()
    }
}

impl Database {
    fn has(&self, table: &str) -> Result<bool, String> {
        let count =
            self.0.query_row("SELECT count(*) FROM sqlite_schema WHERE name = ?", [table], |row| row.get(0));
        count.map(|count: i64| count > 0).map_err(unreadable)
    }

    /// The library's own call for them panics on a name that is not UTF-8.
    fn columns(&self, table: &str) -> rusqlite::Result<FxHashMap<String, usize>> {
        let mut query = self.0.prepare("SELECT name FROM pragma_table_xinfo(?) WHERE hidden != 1")?;
        let names = query.query_map([table], |row| {
            Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into_owned())
        })?;
        names.zip(0..).map(|(name, at)| Ok((name?, at))).collect()
    }

    /// A table that is missing has no rows: nsys writes no empty ones.
    fn each_row(&self, table: &str, mut take: impl FnMut(&Row) -> Result<(), String>) -> Result<(), String> {
        if !self.has(table)? {
            return Ok(());
        }
        let mut query = self.0.prepare(&format!("SELECT * FROM {table}")).map_err(unreadable)?;
        let columns = self.columns(table).map_err(unreadable)?;
        let (mut rows, mut count) = (query.query([]).map_err(unreadable)?, 0);
        while let Some(cells) = rows.next().map_err(unreadable)? {
            count += 1;
            if count > MOST_EVENTS {
                return Err(too_long(table));
            }
            take(&Row { table, columns: &columns, cells })?;
        }
        Ok(())
    }

    /// Before anything is read. The last row's number is at hand at once, and a view has none.
    fn refuse_if_too_long(&self, table: &str) -> Result<(), String> {
        let span = format!("SELECT (SELECT max(rowid) FROM {table}) - (SELECT min(rowid) FROM {table})");
        let rows = self.0.query_row(&span, [], |row| Ok(row.get_ref(0)?.as_i64()?));
        if rows.is_ok_and(|rows| rows >= MOST_EVENTS as i64) { Err(too_long(table)) } else { Ok(()) }
    }

    fn read(connection: Connection, bytes: u64) -> Result<TraceData, String> {
        let mut checks = bytes.max(1 << 20) * STEPS_FOR_A_BYTE / STEPS_BETWEEN_CHECKS as u64;
        let is_spent = move || {
            checks = checks.saturating_sub(1);
            checks == 0
        };
        connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(is_spent)).map_err(unreadable)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_VALUE).map_err(unreadable)?;
        let database = Self(connection);
        if database.has("StringIds")? {
            nsys::read(&database)
        } else if database.has("kernels")? && database.has("rocpd_info_agent")? {
            rocpd::read(&database)
        } else if database.has("rocpd_op")? {
            Err("it is a database of rpdTracer, not of rocprofv3. Record with `rocprofv3 --kernel-trace`"
                .to_owned())
        } else {
            Err("it is a SQLite database, but neither the export by `nsys export -t sqlite` nor rocprofv3's"
                .to_owned())
        }
    }
}

fn too_long(table: &str) -> String {
    format!("its table {table} has more than the limit of {MOST_EVENTS} rows. Record fewer steps")
}

pub(in crate::import) fn at(path: &Path) -> Result<TraceData, String> {
    let bytes = path.metadata().map_err(|error| error.to_string())?.len();
    if bytes > LARGEST {
        return Err(format!("it is larger than the limit of {} GiB for a database", LARGEST >> 30));
    }
    // An absolute path is never taken for a URI.
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    Database::read(
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(unreadable)?,
        bytes,
    )
}

pub(super) fn of_bytes(bytes: &[u8]) -> Result<TraceData, String> {
    let mut connection = Connection::open_in_memory().map_err(unreadable)?;
    connection.deserialize_read_exact(MAIN_DB, bytes, bytes.len(), true).map_err(unreadable)?;
    Database::read(connection, bytes.len() as u64)
}
