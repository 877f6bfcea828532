// The wall clock, what the host did while the device was idle, and the compiles.

/** @type {(title: string, key: string, hint?: string) => Column} */
const durationColumn = (title, key, hint) =>
  numberColumn(title, key, (us) => (us === undefined ? "" : us > 0 ? duration(us) : "0"), hint);

const CLOCK_KINDS = ["memory", "launch", "store", "idle"];
const HOST_COLUMNS = [
  textColumn("activity", "activity"),
  SOURCE,
  durationColumn("device idle", "idle_us", "In one step"),
  durationColumn("±", "error_us"),
  numberColumn("share", "share", percent, "Of the time from call to call"),
  durationColumn("device busy", "overlapped_us", "In one step"),
  BYTES,
  CODE,
];

/** @type {(run: Run) => Content} */
function clockSummary({ clock, device }) {
  const remark = (index.clocks.length > 1 || clock.device !== device) && `That is ${clock.device}.`;
  const part = ({ name, share, step_us }, at) =>
    share > 0 && { kind: CLOCK_KINDS[at], share, text: `${name} ${duration(step_us)}` };
  return [heading("h2", clock.headline, remark), stack(clock.parts.map(part).filter(Boolean))];
}

/** @type {View} */
const HOST = {
  title: "Host",
  has: (run) => run.clock || index.compiles.length,
  draw: (run) => {
    const { clock } = run;
    const target = (row) => row.source && { line: row.source };
    const partColumns = [
      textColumn("wall clock", "name"),
      durationColumn("in a step", "step_us"),
      numberColumn("share", "share", percent),
      durationColumn("in all", "whole_us"),
    ];
    const compileColumns = [
      textColumn("program", "module"),
      durationColumn("time", "time_us"),
      SOURCE,
      numberColumn("process", "process", plain),
      textColumn("compiled again, as", "cause"),
    ];
    return (
      (clock || index.compiles.length > 0) && [
        clock && [
          clockSummary(run),
          clock.parts.length > 0 &&
            table({ id: "clock-parts", rows: clock.parts, columns: partColumns, order: "-share" }),
          faint(prose(clock.about.join(" "))),
          clock.lines.length > 0 && [
            heading("h2", "The host's lines", "all but compiling and tracing are from samples of the stack"),
            table({
              id: "host-lines",
              rows: clock.lines,
              columns: HOST_COLUMNS,
              order: "-device idle",
              target,
              pageSize: 10,
            }),
          ],
        ],
        index.compiles.length > 0 && [
          heading("h2", "Compiles", "with tracing and lowering"),
          table({ id: "compiles", rows: index.compiles, columns: compileColumns, order: "-time", pageSize: 10 }),
        ],
      ]
    );
  },
};
