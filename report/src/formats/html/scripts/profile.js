// Starts the page of a profile.

if (index.runs.length) {
  bindSearch();
  // The timeline is a canvas, whose colours no style sheet changes.
  matchMedia("(prefers-color-scheme: dark)").onchange = () => enter(state);
  start(
    runAt,
    {
      overview: OVERVIEW,
      host: HOST,
      lines: LINES,
      scopes: SCOPES,
      arrays: ARRAYS,
      memory: MEMORY,
      kernels: KERNELS,
      ops: FUSED_OPS,
      opcodes: OPCODES,
      loops: LOOPS,
      timeline: TIMELINE,
      roofline: ROOFLINE_VIEW,
      search: SEARCH,
    },
    {
      finding: findingDetails,
      line: lineDetails,
      scope: scopeDetails,
      opcode: opcodeDetails,
      array: arrayDetails,
      kernel: kernelDetails,
    },
  );
} else {
  byId("runs").hidden = true;
  show(
    byId("view"),
    el("p", {}, "Nothing was recorded."),
    warnings(index.warnings),
    index.notes.map((note) => faint(note)),
  );
}
