// The project's files around a test, in the file system that Emscripten keeps in memory. Each is read as it is needed.
/* exported TestFolder */

class TestFolder {
  /** @type {Set<Loose>} The nodes of the files that the test has not touched. */
  unread = new Set();

  /**
   * @param {Host} host
   * @param {TestOptions} test
   * @param {Loose} FS
   */
  constructor(host, test, FS) {
    this.host = host;
    this.test = test;
    this.FS = FS;
    for (const name of JSON.parse(host.readText(test.list))) this.add(name);
    FS.mkdirTree(this.pathOf(test.folder));
    FS.mkdirTree(test.root);
    FS.chdir(this.pathOf(test.folder));
  }

  /** @param {string} name It may start with `..`. */
  pathOf(name) {
    const parts = this.test.root.split('/');
    for (const part of name.split('/').filter((part) => part !== '.')) {
      if (part === '..') parts.pop();
      else parts.push(part);
    }
    return parts.join('/');
  }

  /** @param {string} name */
  add(name) {
    const path = this.pathOf(name);
    this.FS.mkdirTree(path.replace(/[^/]*$/, ''));
    const node = this.FS.create(path);
    this.unread.add(node);
    const read = () => {
      const contents = new Uint8Array(this.host.readBytes(name));
      this.unread.delete(node);
      const plain = (/** @type {unknown} */ value) => ({ value, writable: true, configurable: true });
      Object.defineProperties(node, { contents: plain(contents), usedBytes: plain(contents.length) });
      return node;
    };
    for (const key of ['contents', 'usedBytes']) {
      const get = () => read()[key];
      const set = (/** @type {unknown} */ value) => {
        read()[key] = value;
      };
      Object.defineProperty(node, key, { get, set, configurable: true });
    }
  }

  /** Writes out what the test has made, for the tests that follow it. */
  leaveFiles(folder = '') {
    const { FS, host } = this;
    for (const entry of FS.readdir(this.pathOf(folder)).filter((/** @type {string} */ name) => !/^\.\.?$/.test(name))) {
      const [name, { node }] = [folder + entry, FS.lookupPath(this.pathOf(folder + entry))];
      if (FS.isDir(node.mode)) this.leaveFiles(`${name}/`);
      else if (FS.isFile(node.mode) && !this.unread.has(node)) host.writeBytes?.(name, FS.readFile(this.pathOf(name)));
    }
  }
}
