//     node WATCHER OPTIONS [ARGUMENT...]
/* global globals, isModuleSource, Sampler, tell, Tracer, Watcher */
{
  const fs = require('node:fs');
  const path = require('node:path');
  const vm = require('node:vm');
  const { createRequire } = require('node:module');
  const { fileURLToPath, pathToFileURL } = require('node:url');
  const { format } = require('node:util');

  /** @type {Options} */
  const options = JSON.parse(process.argv[2]);
  const locate = (/** @type {string} */ name) => path.resolve(__dirname, name);
  const program = locate(options.program);
  const { setImmediate, setTimeout } = globalThis;
  const { log, error } = console;
  const exit = process.exit.bind(process);

  /**
   * node goes by a file's ending, so an ES module that has another gets a copy.
   *
   * @param {string} name
   */
  const asNodeTakesIt = (name) => {
    const file = locate(name);
    if (!/\.c?js$/.test(file) || !isModuleSource(fs.readFileSync(file, 'utf8'))) return file;
    fs.copyFileSync(file, `${file}.mjs`);
    return `${file}.mjs`;
  };

  const makeTracer = () => {
    // Under `until`, the program's clock is put forward.
    const { hrtime } = process;
    const now = () => ((time) => 1e3 * time[0] + time[1] / 1e6)(hrtime());
    tell('hello', process.pid, BigUint64Array.of(0n));
    return new Tracer(now, (words) => tell('calls', 1, words));
  };
  const profiler = options.profile && (options.profile === 'sample' ? new Sampler() : makeTracer());
  globals.handheldProfiler = profiler;

  const makeWasi = () => {
    const { WASI } = require('node:wasi');
    const [args, env] = [[options.program, ...options.args], options.env];
    const preopens = { '.': '.', ...(options.test && { [options.test.root]: __dirname }) };
    const settings = { version: 'preview1', args, env, preopens };
    const wasi = new WASI(settings);
    return Object.assign(wasi, { wasiImport: { ...wasi.wasiImport, proc_exit: process.exit } });
  };

  const watcher = new Watcher(
    {
      readText: (name) => fs.readFileSync(locate(name), 'utf8'),
      readBytes: (name) => fs.readFileSync(locate(name)),
      writeBytes(name, bytes) {
        fs.mkdirSync(path.dirname(locate(name)), { recursive: true });
        fs.writeFileSync(locate(name), bytes);
      },
      evaluate: (source, name) => vm.runInThisContext(source, { filename: path.basename(name) }),
      addressOf: (name) => pathToFileURL(asNodeTakesIt(name)).href,
      print: (line) => log('%s', line),
      printError: (line) => error('%s', line),
      later: (task, delay) => void (delay > 0 ? setTimeout(task, delay) : setImmediate(task)),
      wasi: options.abi === 'wasi' ? makeWasi : undefined,
      end(report, code) {
        profiler?.end();
        if (profiler && JSON.parse(report).stopped) tell('until', 0, BigUint64Array.of(0n));
        fs.writeFileSync(locate(options.report), report);
        exit(code);
      },
    },
    options,
  );

  // A script expects these as globals, and Emscripten's does even as an ES module.
  Object.assign(globals, { require: createRequire(program), __filename: program, __dirname });
  // Emscripten 3.1.6 takes node's `fetch` for a browser's, and hands it a path.
  delete globals.fetch;
  // node's code for these calls built-ins that may be taken away. A program that misses one goes to a browser.
  if (options.mayHandOver && options.lacking !== null && options.driver === null) {
    for (const name of ['Request', 'Response', 'Headers', 'FormData', 'WebSocket']) delete globals[name];
  }
  // As an ES module, it hands `fs` the address of its module in place of a path.
  const asPath = (/** @type {unknown} */ name) => (/^file:/.test(String(name)) ? fileURLToPath(String(name)) : name);
  for (const name of watcher.isEmscripten ? ['readFile', 'readFileSync'] : []) {
    const read = /** @type {Loose} */ (fs)[name];
    Object.assign(fs, { [name]: (/** @type {unknown[]} */ ...args) => read(asPath(args[0]), ...args.slice(1)) });
  }
  if (watcher.stopsEarly) watcher.takeOverTimers();
  if (options.untilStdout !== null) console.log = (...values) => watcher.print(format(...values));
  Object.defineProperty(watcher, 'exitCode', {
    get: () => (process.exitCode === undefined ? undefined : Number(process.exitCode)),
    set: (code) => {
      process.exitCode = code;
    },
  });
  process.exit = (code) => /** @type {never} */ (watcher.end(Number(code ?? watcher.exitSoFar() ?? 0)));
  process.on('exit', () => watcher.end(watcher.exitSoFar()));
  process.on('uncaughtException', (cause) => watcher.fail(cause));
  process.on('unhandledRejection', (cause) => watcher.fail(cause));

  if (options.driver === null) {
    // The program keeps its own name on its stack, so that must not depend on where it lies.
    process.argv.splice(1, Infinity, options.program, ...options.args);
    const isBeside = process.cwd() === __dirname && !watcher.isEsModule();
    watcher.whenLoadable(() => watcher.runProgram(isBeside ? {} : { locateFile: locate }));
  } else {
    const [driver, loaded] = [options.driver, options.program].map(asNodeTakesIt);
    const isImporting = driver.endsWith('.mjs');
    // `import` takes no bare module, and reads a path as an address.
    const importsProgram = isImporting && /\bimport\s*\(/.test(watcher.host.readText(options.driver));
    const given = importsProgram && loaded.endsWith('.wasm') ? locate('_program.mjs') : loaded;
    const isMisread = isImporting && /[#?%]/.test(given);
    process.argv.splice(1, Infinity, driver, isMisread ? pathToFileURL(given).href : given, ...options.args);
    globals.handheldProgram = () => watcher.load();
    Object.assign(process.env, options.env);
    // A script like wasm-bindgen's is an ordinary module of node's.
    const isOurs = (/** @type {string} */ file) =>
      file === loaded && (watcher.isEmscripten || watcher.namespace || file.endsWith('.wasm'));
    const usual = require.extensions['.js'];
    require.extensions['.js'] = require.extensions['.mjs'] = (loading, file) =>
      isOurs(file) ? (loading.exports = watcher.load({ arguments: options.args })) : usual(loading, file);
    if (isImporting) {
      let hasEnded = false;
      void import(pathToFileURL(driver).href).then(() => (hasEnded = true));
      const unsettled = 'a top-level `await` in the driver that never settled';
      process.prependListener('beforeExit', () => hasEnded || watcher.fail(unsettled));
    } else {
      watcher.whenLoadable(() => require('node:module').runMain());
    }
  }
}
