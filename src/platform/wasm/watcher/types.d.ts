// What the watcher's scripts share. handheld joins them into one, which ends with the script for the engine.

interface Options {
  program: string;
  abi: 'emscripten' | 'wasi' | 'bare';
  /** The linker's map of the program; or else what was read back from its module, as JSON. */
  map: string | null;
  layout: string | null;
  report: string;
  args: string[];
  env: Record<string, string>;
  /** Their contents are in `_files/0` and so on, as jsc cannot open every name. */
  files: string[];
  /** For a test that finds the project's files around it. */
  test: TestOptions | null;
  driver: string | null;
  /** In bytes, and a whole number of pages. */
  cap: number;
  stack: number;
  untilFrames: number | null;
  untilStdout: string | null;
  /** Whether the program is a twin that reports each allocation. */
  keepsLedger: boolean;
  profile: 'sample' | 'trace' | null;
  /** Whether the ledger goes on after an allocation has been refused. */
  copes: boolean;
  /** The file that lists the built-ins to take away, as `Lacking`. */
  lacking: string | null;
  /** Whether a browser takes the run over if the program reaches for a page. */
  mayHandOver: boolean;
  /** Whether the run has a `play`. */
  isPlayed: boolean;
}

interface TestOptions {
  /** The path under which it finds them, and the folder below that in which it starts. */
  root: string;
  folder: string;
  /** The file that lists their names, as JSON. */
  list: string;
  /** Whether other tests get the files that it writes. */
  leavesFiles: boolean;
}

/** A name as the tables in toolchains/javascript have it, and any other by which the browser has the same thing. */
type Lacking = [name: string, alias: string | null];

/** What the watcher needs of an engine. */
interface Host {
  readText(name: string): string;
  readBytes(name: string): Uint8Array;
  /** Only node can. */
  writeBytes?(name: string, bytes: Uint8Array): void;
  /** Runs it as a global script, which is how a browser does. */
  evaluate(source: string, name: string): void;
  /** What `import` takes for it. */
  addressOf(name: string): string;
  print(line: string): void;
  printError(line: string): void;
  later(task: () => void, delay: number): void;
  /** For a program that needs it. Only node has one. */
  wasi?: () => { wasiImport: Loose; initialize(instance: object): void };
  /** Hands the report over. Nothing more of the program runs. */
  end(report: string, exit: number): void;
}

type Loose = Record<string, any>;
type Imports = Record<string, Loose>;
