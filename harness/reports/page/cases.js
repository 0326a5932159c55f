// The index of all cases, and their full records on demand.

const data = JSON.parse(byId("data").textContent);
const TONES = ["bad", "waived", "known", "passed", "skipped"];

const cases = data.rows.map(
  ([id, state, tone, arch, remark, label, message, device, seconds, tags, params], index) => (
    { id, state, tone, arch, remark, label, message, device, seconds, tags, params, index }
  ),
);
const manyArchs = new Set(cases.map((one) => one.arch)).size > 1;
const familyOf = (one) => joined(one.id.split("[", 1)[0], manyArchs && one.arch);
const families = groupBy(cases, familyOf);
const worstFirst = (a, b) =>
  TONES.indexOf(a.tone) - TONES.indexOf(b.tone) ||
  data.order.indexOf(a.state) - data.order.indexOf(b.state);

const unpacked = new Map();

async function recordOf(one) {
  const pack = Math.floor(one.index / data.packSize);
  if (!unpacked.has(pack)) {
    const bytes = Uint8Array.from(atob(data.packs[pack]), (mark) => mark.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    unpacked.set(pack, new Response(stream).json());
  }
  return (await unpacked.get(pack))[one.index % data.packSize];
}
