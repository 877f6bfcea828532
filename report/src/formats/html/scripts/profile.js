// Starts the page of a profile.

if (index.runs.length) {
  bindSearch();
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
