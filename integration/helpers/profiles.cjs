// node profiles.cjs SPEEDSCOPE PPROF: checks both exports, and prints each as folded stacks.
const { readFileSync } = require('node:fs');
const { gunzipSync } = require('node:zlib');
const Ajv = require('ajv');
const { Profile } = require('pprof-format');

const ajv = new Ajv({ strict: false });
const speedscope = JSON.parse(readFileSync(process.argv[2], 'utf8'));
if (!ajv.validate(require('speedscope/dist/release/file-format-schema.json'), speedscope)) {
  throw new Error(ajv.errorsText());
}
const { samples, weights } = speedscope.profiles[0];
for (const [index, stack] of samples.entries()) {
  console.log(`${stack.map((frame) => speedscope.shared.frames[frame].name).join(';')} ${weights[index]}`);
}

const pprof = Profile.decode(gunzipSync(readFileSync(process.argv[3])));
const withId = (list, id) => list.find((each) => each.id === id);
for (const { locationId, value } of pprof.sample) {
  const functions = locationId.map((id) => withId(pprof.function, withId(pprof.location, id).line[0].functionId));
  console.log(`${functions.map(({ name }) => pprof.stringTable.strings[name]).reverse().join(';')} ${value[0]}`);
}
