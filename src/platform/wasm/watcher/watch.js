// Runs Emscripten's output or a bare module, unchanged, and reports what it saw. It is the same on every engine.
// It goes on after the device's missing built-ins are gone, so by then it uses none newer than `Object.entries`.
/* global Cap, Clock, Counter, Gauge, Ledger, takeAway, TestFolder */
/* exported isModuleSource, Watcher */

/** @type {Loose} */
const globals = globalThis;

/** The imports of Emscripten's libraries that do nothing, or fail, without a page. */
const OF_PAGES = new RegExp(
  'webgl_\\w*create_context|glfwInit|glutInit|eglCreateContext|SDL_SetVideoMode|alcOpenDevice|start_fetch|' +
    'emscripten_set_\\w+_callback_on_thread',
);

const LAST_WORDS = 'exiting due to exception: ';

/** What a script dies of in a bare engine, if it was written for a page. */
const MISSES_PAGE = new RegExp(
  "(Can't find variable: |ReferenceError: )(window|document|screen|navigator|self|location|URL|fetch|XMLHttpRequest|" +
    'Request|Response|Headers|FormData|WebSocket|Worker|Image|Audio|AudioContext|localStorage|indexedDB)\\b|' +
    'not compiled for this environment|environment detected but not enabled|' +
    'both async and sync fetching of the wasm failed',
);

/**
 * Whether only `import` can load a script, whatever its name ends with.
 *
 * @param {string} source
 */
function isModuleSource(source) {
  if (!/\b(import|export|await)\b/.test(source)) return false;
  try {
    new Function(source.replace(/^#!.*/, ''));
    return false;
  } catch {
    return true;
  }
}

/** Whether node is loading a module of its own, as it does for `Response`, and to import a CommonJS script. */
function isCalledByNode() {
  const frames = (new Error().stack ?? '').split('\n').slice(1);
  const caller = frames.find((frame) => !/_watch\.c?js/.test(frame));
  return caller !== undefined && /node:internal\/deps\//.test(caller);
}

class Watcher {
  report = {
    started: false,
    /** Whether `until` was reached. */
    stopped: false,
    frames: 0,
    grows: 0,
    /** The memory's size that the first refused request called for. */
    asked: 0,
    envLost: false,
    filesLost: false,
    asyncified: false,
    reachedForPage: false,
  };
  /** @type {number | undefined} */
  exitCode;
  hasEnded = false;
  hasMainLoop = false;
  hasLeftMain = false;
  /** How many requests and compilations have yet to answer. */
  pending = 0;
  /** @type {Clock | undefined} */
  clock;
  /** @type {Counter | undefined} */
  counter;
  /** @type {TestFolder | undefined} */
  testFolder;
  /** @type {Loose | undefined} What the program exports, if it is an ES module. */
  namespace;

  /**
   * @param {Host} host
   * @param {Options} options
   */
  constructor(host, options) {
    this.host = host;
    this.options = options;
    this.isEmscripten = options.abi === 'emscripten';
    this.gauge = globals.handheldGauge = new Gauge(host, options);
    this.ledger = globals.handheldLedger = options.keepsLedger ? new Ledger() : undefined;
    this.stopsEarly = options.untilFrames !== null || options.untilStdout !== null;

    new Cap(options.cap, (wanted) => this.refuse(wanted)).hold(globals.WebAssembly);
    // JavaScript output brings a stand-in of its own.
    let api = this.watchInstances(globals.WebAssembly);
    Object.defineProperty(globals, 'WebAssembly', {
      get: () => api,
      set: (standIn) => {
        api = this.watchInstances(standIn);
      },
    });
  }

  /** Emscripten catches some errors itself, and prints them as it exits. */
  watchLastWords() {
    const printers = [[globals.console, 'warn'], [globals.console, 'error']];
    // In a shell, it puts this one in the console's place.
    if (globals.printErr) printers.push([globals, 'printErr']);
    for (const [owner, name] of printers) {
      const print = owner[name];
      owner[name] = (/** @type {unknown[]} */ ...values) => {
        const [text] = values;
        if (typeof text === 'string' && text.startsWith(LAST_WORDS)) this.noteDeath(text);
        print(...values);
      };
    }
  }

  /** @param {string} cause */
  noteDeath(cause) {
    this.report.reachedForPage = this.options.mayHandOver && MISSES_PAGE.test(cause);
  }

  /** @param {Loose} api */
  watchInstances(api) {
    const { Instance } = api;
    api.Instance = new Proxy(Instance, {
      construct: (_, [code, imports]) => {
        if (isCalledByNode()) return new Instance(code, imports);
        return this.start(new Instance(code, this.watchImports(imports)));
      },
    });
    for (const name of ['instantiate', 'instantiateStreaming'].filter((name) => api[name])) {
      const instantiate = api[name];
      api[name] = (/** @type {unknown} */ code, /** @type {Imports} */ imports) => {
        if (isCalledByNode()) return instantiate(code, imports);
        const made = instantiate(code, this.watchImports(imports));
        // The stand-in's is no real promise, and goes through `Instance`.
        if (!(made instanceof Promise)) return made;
        return this.waitFor(made).then((result) => (this.start(result.instance ?? result), result));
      };
    }
    return api;
  }

  /**
   * @template T
   * @param {Promise<T>} promise
   */
  waitFor(promise) {
    this.pending++;
    const answered = () => void this.pending--;
    const rethrow = (/** @type {unknown} */ error) => {
      answered();
      throw error;
    };
    return promise.then((value) => (answered(), value), rethrow);
  }

  /** @param {Imports | undefined} imports */
  watchImports(imports) {
    // Those of a dynamic link make an entry for each name that is read.
    const plain = Object.entries(imports ?? {}).filter(([name]) => !name.startsWith('GOT.'));
    const tables = [...new Set(plain.map(([, table]) => table))].filter((table) => typeof table === 'object');
    tables.forEach((table) => this.gauge.findMemory(table));
    // Optimisation renames an import, but only Closure renames the function behind it.
    /** @type {{ table: Loose, key: string, original: any, names: string }[]} */
    const functions = [];
    for (const table of tables) {
      for (const [key, original] of Object.entries(table).filter(([, value]) => typeof value === 'function')) {
        functions.push({ table, key, original, names: `${key} ${original.name}` });
      }
    }
    const has = (/** @type {RegExp} */ pattern) => functions.some(({ names }) => pattern.test(names));
    const isResizerNamed = has(/emscripten_resize_heap/);
    for (const { table, key, original, names } of functions) {
      if (/\b_?(proc_exit|exit|exitJS)\b/.test(names)) {
        // A main loop outlives `exit`, and then nothing else may tell of it.
        table[key] = (/** @type {number} */ code) => ((this.exitCode ||= code), original(code));
      } else if (/exit_with_live_runtime|unwind_to_js_event_loop|set_main_loop(_arg)?$/.test(names)) {
        // `main` then ends without returning.
        table[key] = (/** @type {unknown[]} */ ...args) => ((this.hasLeftMain = true), original(...args));
      } else if (this.options.mayHandOver && this.options.driver === null && OF_PAGES.test(names)) {
        // A driver may need node, so only a failure takes its run to a browser.
        table[key] = () => {
          this.report.reachedForPage = true;
          this.end(1);
        };
      } else if (/fd_|syscall/.test(names)) {
        const isAwaited = /fd_write/.test(names) && this.options.untilStdout !== null;
        const call = isAwaited ? this.watchWrites(original) : original;
        table[key] = (/** @type {unknown[]} */ ...args) => (this.gauge.look(), call(...args));
      } else if (isResizerNamed ? /emscripten_resize_heap/.test(names) : this.isEmscripten && original.length === 1) {
        table[key] = this.watchResizes(original, isResizerNamed);
      }
    }
    if (!this.isEmscripten) return this.forTwins(imports);
    // Closure renames the loop's function along with this import's.
    this.hasMainLoop ||= functions.some(({ original }) => /emscripten_set_main_loop/.test(original.name));
    if (globals.ENV) Object.assign(globals.ENV, this.options.env);
    this.report.envLost ||= !globals.ENV && has(/environ_get/);
    this.report.filesLost ||= has(/syscall_(open|stat|l?stat64|f?access|newfstat)/);
    return imports;
  }

  /**
   * Adds what a twin for WASI imports.
   *
   * @param {Imports | undefined} imports
   */
  forTwins(imports) {
    const [{ ledger }, profiler] = [this, globals.handheldProfiler];
    const handheld = {
      hold: (/** @type {number} */ block, /** @type {number} */ size) => ledger?.hold(block, size >>> 0),
      release: (/** @type {number} */ block) => ledger?.release(block),
      refuse: (/** @type {number} */ size) => this.refuse(this.gauge.size + (size >>> 0)),
      call: (/** @type {number} */ word) => profiler.call(word),
    };
    return ledger || profiler ? { ...imports, handheld } : imports;
  }

  /**
   * An optimised program says nothing when its heap cannot grow, and may even exit with 0.
   *
   * @param {Function} resize
   * @param {boolean} isCertain False for a function that only may be the one.
   */
  watchResizes(resize, isCertain) {
    return (/** @type {unknown[]} */ ...args) => {
      const [wanted, before] = [typeof args[0] === 'number' ? args[0] >>> 0 : 0, this.gauge.size];
      let answer;
      try {
        return (answer = resize(...args));
      } finally {
        // A heap that cannot grow at all throws.
        if (this.gauge.size > before) (this.report.grows++, this.gauge.plot(wanted));
        else if (wanted > before && (isCertain || answer === false)) this.refuse(wanted);
      }
    };
  }

  /** @param {number} wanted */
  refuse(wanted) {
    this.report.asked ||= wanted;
    if (!this.options.copes) this.ledger?.closeAtRefusal();
  }

  /**
   * Emscripten holds a line back until it ends, and a prompt never does.
   *
   * @param {Function} write
   */
  watchWrites(write) {
    const bytesOf = (/** @type {string} */ text) => unescape(encodeURIComponent(text));
    const awaited = this.options.untilStdout ?? '';
    const [wanted, parts] = [bytesOf(awaited), awaited.split('\n')];
    let recent = '';
    return (/** @type {number[]} */ ...args) => {
      const [file, vectors, count] = args;
      const answer = write(...args);
      for (let index = 0; file === 1 && index < count && this.gauge.memory; index++) {
        const [start, length] = [0, 4].map((offset) => this.gauge.word(vectors + 8 * index + offset));
        const bytes = new Uint8Array(this.gauge.memory.buffer, start, length);
        recent = recent.slice(-wanted.length) + Array.from(bytes, (byte) => String.fromCharCode(byte)).join('');
        if (!recent.includes(wanted)) continue;
        const hasLineEnded = recent.includes('\n', recent.indexOf(wanted) + wanted.length - 1);
        if (!hasLineEnded) this.host.print(parts[parts.length - 1]);
        this.stop();
      }
      return answer;
    };
  }

  /** @param {{ exports: object }} instance */
  start(instance) {
    this.gauge.findMemory(instance.exports);
    // Emscripten makes small modules of its own too, and those have no memory.
    if (this.report.started || (this.isEmscripten && !this.gauge.memory)) return instance;
    this.report.started = true;
    this.report.asyncified = 'Asyncify' in globals || 'asyncify_start_unwind' in instance.exports;
    this.gauge.start();
    // Each thread has counts of its own, and those of this one would pass for all.
    const isShared = this.gauge.memory && !(this.gauge.memory.buffer instanceof ArrayBuffer);
    if (!isShared) this.counter = Counter.of(instance.exports);
    if (this.report.filesLost && globals.FS && (this.options.files.length > 0 || this.options.test !== null)) {
      const earlier = /** @type {unknown[]} */ ([]).concat(globals.Module.preRun ?? []);
      globals.Module.preRun = [...earlier, () => this.writeFiles()];
    }
    if (this.clock && this.stopsEarly) this.clock.skipsWaits = true;
    return instance;
  }

  writeFiles() {
    const { files, test } = this.options;
    this.report.filesLost = false;
    // With this, the test has node's own file system, in which its files are already.
    if (test && 'NODERAWFS' in globals) return;
    if (test) this.testFolder = new TestFolder(this.host, test, globals.FS);
    for (const [index, name] of files.entries()) {
      const path = `${test?.root ?? ''}/${name}`;
      globals.FS.mkdirTree(path.replace(/[^/]*$/, ''));
      globals.FS.writeFile(path, this.host.readBytes(`_files/${index}`));
    }
  }

  /** @param {string} line */
  print(line) {
    this.host.print(line);
    if (this.options.untilStdout !== null && `${line}\n`.includes(this.options.untilStdout)) this.stop();
  }

  takeOverTimers() {
    return (this.clock = new Clock(this.host, (callback, args) => {
      // Without a main loop of Emscripten's, every timer is a frame.
      const isMainLoop = /mainloop_runner/i.test(callback.name);
      if (isMainLoop) this.ledger?.noteFrame();
      const isFrame = this.report.started && isMainLoop === this.hasMainLoop;
      if (isFrame) this.report.frames++;
      const run = () => this.guard(() => callback(...args));
      if (isFrame && this.counter && this.options.untilFrames !== null) this.counter.countFrame(run);
      else run();
      this.gauge.look();
      // A main loop goes on after `exit`, and might never get as far as `until`.
      const hasFailed = this.exitSoFar() || (this.report.asked > 0 && !this.options.copes);
      if (hasFailed && this.stopsEarly) this.end(this.exitSoFar() ?? 0);
      if (this.report.frames >= (this.options.untilFrames ?? Infinity)) this.stop();
    }));
  }

  /** @param {() => unknown} task */
  guard(task) {
    try {
      task();
    } catch (error) {
      this.fail(error);
    }
  }

  /** @param {any} error */
  fail(error) {
    // Emscripten unwinds the stack with these two.
    if (this.hasEnded || error?.name === 'ExitStatus' || error === 'unwind') return;
    // An engine would print the source line too, which in minified code is the whole program.
    const frames = String(error?.stack ?? '').match(/^( +at |[^\s@]*@).*/gm) ?? [];
    const ownFrames = frames.filter((frame) => !/_watch\.c?js|node:/.test(frame));
    const what = String(error).replace(/ \(evaluating '.*/s, '');
    this.noteDeath(what);
    this.host.printError([LAST_WORDS + what, ...ownFrames].join('\n'));
    this.end(1);
  }

  stop() {
    this.report.stopped = true;
    this.end(this.exitSoFar() ?? 0);
  }

  /** @returns {number | undefined} Nothing, while `main` has not returned. */
  exitSoFar() {
    const ifUnsaid = this.hasLeftMain ? 0 : undefined;
    return this.exitCode ?? (this.options.driver === null ? (globals.EXITSTATUS ?? ifUnsaid) : 0);
  }

  /** @param {number | undefined} exit */
  end(exit) {
    if (this.hasEnded) return;
    this.hasEnded = true;
    const [memory, gauge, ledger] = [this.gauge.size, this.gauge.read(), this.ledger?.read()];
    const code = exit === undefined ? null : exit & 0xff;
    if (this.options.test?.leavesFiles) this.testFolder?.leaveFiles();
    const counted = this.counter?.read();
    this.host.end(JSON.stringify({ ...this.report, exit: code, memory, gauge, ledger, counted }), code ?? 0);
  }

  takeAway() {
    if (this.options.lacking !== null) takeAway(globals, JSON.parse(this.host.readText(this.options.lacking)));
  }

  isEsModule() {
    return !this.options.program.endsWith('.wasm') && isModuleSource(this.host.readText(this.options.program));
  }

  /**
   * Takes away what the browser lacks. An ES module then has to be imported before `load` can give what it exports.
   *
   * @param {() => void} task
   */
  whenLoadable(task) {
    const isEsModule = this.isEsModule();
    if (this.options.mayHandOver) this.watchLastWords();
    this.takeAway();
    if (!isEsModule) return this.guard(task);
    const imported = this.waitFor(import(this.host.addressOf(this.options.program)));
    const goOn = (/** @type {Loose} */ namespace) => {
      this.namespace = namespace;
      this.guard(task);
    };
    imported.then(goOn, (error) => this.fail(error));
  }

  /**
   * Runs the program's script, and returns what it exports.
   *
   * @param {Loose} settings Further properties for Emscripten's `Module`.
   */
  load(settings = {}) {
    if (this.options.program.endsWith('.wasm')) return this.instantiate();
    if (this.namespace && !this.isEmscripten) return this.namespace;
    const factory = this.namespace ? this.namespace.default : this.evaluate(settings);
    if (!this.isEmscripten) return factory;
    // With -sMODULARIZE, the script only defines a function that starts the program.
    if (typeof factory !== 'function') return globals.Module;
    const start = (/** @type {Loose} */ given = {}) => factory(Object.assign(given, { ...settings, ...given }));
    return Object.assign(start, { default: start });
  }

  /**
   * @param {Loose} settings
   * @returns {any} Its `module.exports`.
   */
  evaluate(settings) {
    const own = { exports: {} };
    Object.assign(globals, { module: own, exports: own.exports });
    globals.Module = Object.assign(globals.Module ?? {}, settings);
    // With -sMODULARIZE, the stand-in for `WebAssembly` would be a local variable, out of our sight.
    const standIn = /\bvar\s+(\/\*[^]*?\*\/\s*)?(?=WebAssembly\s*=\s*\{)/;
    // Babel moves the variables of an `async` function into one list at its top.
    const hoisted = /(\bvar\s[\w$,\s]+),\s*WebAssembly(?=\s*[,;])/;
    const source = this.host.readText(this.options.program).replace(standIn, '').replace(hoisted, '$1');
    this.host.evaluate(source, this.options.program);
    return own.exports;
  }

  /** @returns {Loose} The exports of a module that has no script. */
  instantiate() {
    const { WebAssembly } = globals;
    const wasi = this.host.wasi?.();
    const module = new WebAssembly.Module(this.host.readBytes(this.options.program));
    const { exports } = new WebAssembly.Instance(module, { wasi_snapshot_preview1: wasi?.wasiImport });
    // Only a reactor may be initialised, so a command is passed off as one.
    wasi?.initialize({ exports: { memory: exports.memory, _initialize: exports._initialize } });
    return exports;
  }

  /** @param {Loose} [settings] */
  runProgram(settings) {
    const exported = this.load(settings);
    if (typeof exported === 'function') exported();
    if (this.isEmscripten) return;
    const isModule = this.options.program.endsWith('.wasm');
    const entry = isModule ? (exported._start ?? exported.main) : () => 0;
    if (!entry) throw new TypeError('it exports neither `_start` nor `main`');
    this.exitCode = entry(0, 0) ?? 0;
  }
}
