// The index of all cases, and their full records on demand.

const data = JSON.parse(byId("data").textContent);
const TONES = ["bad", "waived", "known", "clean", "passed", "skipped"];

const cases = data.rows.map(
  ([id, state, tone, arch, device, seconds, tags, params, optional], index) => (
    { id, state, tone, arch, device, seconds, tags, params, index, tries: [], ...optional }
  ),
);
const manyArchs = new Set(cases.map((one) => one.arch)).size > 1;
// As Result.family: a bracket in a file's name begins no parameters.
const familyOf = (one) => joined(one.id.replace(/(::[^[]*)\[.*/s, "$1"), manyArchs && one.arch);
const families = groupBy(cases, familyOf);
const worstFirst = (a, b) =>
  TONES.indexOf(a.tone) - TONES.indexOf(b.tone) ||
  data.order.indexOf(a.state) - data.order.indexOf(b.state);
const ordered = [...cases].sort(worstFirst);
const devicesOf = (one) => [one.device, ...one.tries.map(([, device]) => device)];
const triesOf = (one) => one.tries.map(([status, device]) => `${status} on ${device}`).join(", ");
const estimate = (cycles) => `${number(cycles)} cycles (an estimate)`;
const toleranceUsed = (share) => `used ${+(share * 100).toPrecision(2)}% of its tolerance`;

// By their numbers, as text. The first case of each is its smallest.
const causes = new Map(data.causes.map(({ title, rows }, index) => [
  `${index + 1}`,
  { title: `${index + 1} ${title}`, members: new Set(rows.map((row) => cases[row])) },
]));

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
