// Which cases the filters and the search leave.

const AROUND_EQUALS = / ?= ?/g; // a cause's heading says "dtype = int8"

function searchText(one) {
  one.text ??= joined(
    one.id, one.state, one.message, one.remark, one.blame, one.words, one.device, triesOf(one), one.arch, ...one.tags,
  ).toLowerCase().replace(AROUND_EQUALS, "=");
  return one.text;
}

const paramNames = distinct(cases.flatMap((one) => Object.keys(one.params)));

// NAME=VALUE means that value alone: rows=1 is not rows=16. A value that no case has is still being typed.
function wordTest(word) {
  const names = paramNames.filter((name) => word.startsWith(`${name.toLowerCase()}=`));
  if (!names.length) return (one) => searchText(one).includes(word);
  const wanted = word.slice(names[0].length + 1);
  const some = (test) => (one) => names.some((name) => name in one.params && test(one.params[name].toLowerCase()));
  const exactly = some((value) => value === wanted);
  return cases.some(exactly) ? exactly : some((value) => value.startsWith(wanted));
}

function matching({ search, "cases-of": cause, state, arch, tag, device }) {
  const words = search.toLowerCase().replace(AROUND_EQUALS, "=").split(/\s+/).filter(Boolean);
  const tests = [
    cause && ((one) => causes.get(cause)?.members.has(one)),
    state && ((one) => one.state === state),
    arch && ((one) => one.arch === arch),
    tag && ((one) => one.tags.includes(tag)),
    device && ((one) => devicesOf(one).includes(device)),
    ...words.map(wordTest),
  ].filter(Boolean);
  return ordered.filter((one) => tests.every((test) => test(one)));
}
