// Reads the counts of a module that counts its own instructions.
/* exported Counter */

class Counter {
  /** @type {number[]} */
  frames = [];

  /** @param {Loose} exports */
  constructor(exports) {
    this.countOf = exports['handheld.count'];
    this.total = exports['handheld.total'];
  }

  /** @param {Loose} exports */
  static of(exports) {
    return 'handheld.count' in exports ? new Counter(exports) : undefined;
  }

  /** @param {() => void} frame */
  countFrame(frame) {
    const before = this.total();
    frame();
    this.frames.push(this.total() - before);
  }

  read() {
    const functions = [];
    for (let index = 0, count; (count = this.countOf(index)) >= 0; index++) {
      if (count > 0) functions.push([index, count]);
    }
    return { functions, frames: this.frames };
  }
}
