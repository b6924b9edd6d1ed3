// Runs Emscripten's output, unchanged, under node, and reports what it saw from outside.
//
//     node watch.cjs ENV REPORT PROGRAM.js [ARGUMENT...]
//
// ENV is a JSON object of the program's variables. The report goes to the file REPORT.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const vm = require('node:vm');
const { createRequire } = require('node:module');

/** @typedef {Record<string, Record<string, any>>} Imports */

const [env, reportFile] = process.argv.splice(1, 3).slice(1);
const program = process.argv[1];
/** @type {Record<string, any>} */
const globals = globalThis;

const report = { started: false, finished: false, refused: 0, asked: 0, envLost: false, asyncified: false };
/** @type {{ buffer: ArrayBuffer } | undefined} */
let memory;

/** @param {object} values */
function findMemory(values) {
  memory ??= Object.values(values).find((value) => value?.buffer?.byteLength !== undefined);
}

/**
 * Counts the times that the heap could not grow. An optimised program says nothing of it, and may even exit with 0.
 *
 * @param {Imports} imports
 */
function watchHeap(imports) {
  const tables = [...new Set(Object.values(imports))];
  tables.forEach(findMemory);
  const functions = tables.flatMap((table) =>
    Object.keys(table)
      .filter((name) => typeof table[name] === 'function')
      .map((name) => ({ table, name, original: table[name] })),
  );
  // Optimisation renames the import, but only Closure renames the function behind it.
  const named = functions.filter(({ original }) => original.name === '_emscripten_resize_heap');
  const suspects = named.length > 0 ? named : functions.filter(({ original }) => original.length === 1);
  for (const { table, name, original } of suspects) {
    table[name] = (/** @type {any[]} */ ...args) => {
      const bytes = typeof args[0] === 'number' ? args[0] >>> 0 : 0;
      let answer;
      try {
        answer = original(...args);
        return answer;
      } finally {
        // A heap that cannot grow at all throws.
        const tooMuch = answer === false && memory !== undefined && bytes > memory.buffer.byteLength;
        if ((named.length > 0 ? !answer : tooMuch) && report.refused++ === 0) report.asked = bytes;
      }
    };
  }
  if (globals.ENV) Object.assign(globals.ENV, JSON.parse(env));
  report.envLost = !globals.ENV && functions.some(({ name, original }) => /environ_get/.test(name + original.name));
  return imports;
}

/**
 * @template {{ exports: object }} T
 * @param {T} instance
 */
function started(instance) {
  report.started = true;
  report.asyncified ||= 'Asyncify' in globals || 'asyncify_start_unwind' in instance.exports;
  findMemory(instance.exports);
  return instance;
}

/** @param {Record<string, any>} api The engine's `WebAssembly`, or the stand-in that JavaScript output brings. */
function watchInstances(api) {
  const { Instance, instantiate } = api;
  api.Instance = new Proxy(Instance, {
    construct: (_, [code, imports]) => started(new Instance(code, imports && watchHeap(imports))),
  });
  api.instantiate = (/** @type {unknown} */ code, /** @type {Imports} */ imports) => {
    const pending = instantiate(code, watchHeap(imports));
    // The stand-in's is no real promise, and goes through `Instance`.
    return pending instanceof Promise ? pending.then((made) => (started(made.instance ?? made), made)) : pending;
  };
  return api;
}

/** @param {any} error */
function die(error) {
  // Emscripten unwinds the stack with these two.
  if (error?.name === 'ExitStatus' || error === 'unwind') return;
  // node would print the source line too, which in minified code is the whole program.
  const frames = String(error?.stack ?? '').match(/^ +at .*/gm) ?? [];
  console.error([`exiting due to exception: ${error}`, ...frames].join('\n'));
  process.exit(1);
}

let webAssembly = watchInstances(globals.WebAssembly);
Object.defineProperty(globals, 'WebAssembly', {
  get: () => webAssembly,
  set: (standIn) => {
    webAssembly = watchInstances(standIn);
  },
});

// Emscripten 3.1.6 takes node's `fetch` for a browser's, and hands it a path.
delete globals.fetch;

const exit = process.exit.bind(process);
process.exit = (code) => {
  report.finished = true;
  return exit(code);
};
process.on('uncaughtException', die).on('unhandledRejection', die);
process.on('exit', () => {
  report.finished ||= process.exitCode !== undefined;
  fs.writeFileSync(reportFile, JSON.stringify(report));
});

// As a global script, which is how a browser runs it.
const file = path.resolve(program);
const loaded = { exports: {} };
Object.assign(globals, { require: createRequire(file), module: loaded, exports: loaded.exports });
Object.assign(globals, { __filename: file, __dirname: path.dirname(file) });
vm.runInThisContext(fs.readFileSync(file, 'utf8'), { filename: path.basename(file) });
// With -sMODULARIZE, the script only defines a function that starts the program.
if (typeof loaded.exports === 'function') loaded.exports();
