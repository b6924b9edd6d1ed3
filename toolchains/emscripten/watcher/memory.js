// Reads the use of heap and stack out of a program's memory, at the addresses that the linker's map gives.
/* exported Gauge */

const PAINT = 0x5a5a5a5a;
/** Left as it is, so that a read through NULL finds what it would on the device, and a write spoils no figure. */
const NULL_ZONE = 1024;
const ENOMEM = 48;

class Gauge {
  /** @type {{ buffer: ArrayBuffer } | undefined} */
  memory;
  heap = 0;
  /** Whether `errno` was ever seen to say that memory ran out. */
  sawNoMemory = false;

  /**
   * @param {string} map
   * @param {number} stack
   */
  constructor(map, stack) {
    const sections = [...map.matchAll(/^ *([\da-f]+) +[\da-f]+ +([\da-f]+) ([^ ]+)$/gm)].map((row) => ({
      start: parseInt(row[1], 16),
      size: parseInt(row[2], 16),
      name: row[3],
    }));
    // The addresses of a relocatable module start at 0, and are not those of the run.
    this.isKnown = map !== '' && sections.every(({ start }) => start >= stack);
    const address = (/** @type {string} */ input) => {
      const row = new RegExp(`^ *([\\da-f]+) .*:\\(${input}\\)$`, 'm').exec(map);
      return row && this.isKnown ? parseInt(row[1], 16) : undefined;
    };
    this.stack = stack;
    // If no data at all is initialised, the map leaves out the rest as well.
    this.showsData = sections.length > 0;
    this.dataEnd = Math.max(stack, ...sections.map(({ start, size }) => start + size));
    this.initialised = sections.reduce((sum, { name, size }) => sum + (name === '.bss' ? 0 : size), 0);
    this.breakAt = address('.data.sbrk_val');
    this.errnoAt = address('.bss.__errno_storage');
    this.tallyAt = address('.bss.handheld_tally');
  }

  /** @param {object} values */
  findMemory(values) {
    this.memory ??= Object.values(values).find((value) => value?.buffer?.byteLength !== undefined);
  }

  get size() {
    return this.memory?.buffer.byteLength ?? 0;
  }

  /** @param {number | undefined} address */
  word(address) {
    return this.memory && address !== undefined ? new DataView(this.memory.buffer).getUint32(address, true) : 0;
  }

  stackWords() {
    const isReadable = this.memory && this.isKnown && this.stack > NULL_ZONE;
    return isReadable ? new Int32Array(this.memory?.buffer ?? new ArrayBuffer(0), 0, this.stack / 4) : undefined;
  }

  paintStack() {
    this.stackWords()?.fill(PAINT, NULL_ZONE / 4);
  }

  /** Call it before anything that could overwrite `errno`. */
  look() {
    this.heap = Math.max(this.heap, this.word(this.breakAt));
    this.sawNoMemory ||= this.word(this.errnoAt) === ENOMEM;
  }

  peakStack() {
    const words = this.stackWords();
    if (!words) return null;
    let lowest = NULL_ZONE / 4;
    while (words[lowest] === PAINT) lowest++;
    // Frames are aligned to 16 bytes.
    return this.stack - (lowest >> 2) * 16;
  }

  /** The counters of tally.c, if the program is a twin. */
  tally() {
    if (this.tallyAt === undefined) return null;
    const first = Math.ceil(this.tallyAt / 4) * 4;
    const [, peakLive, highestBreak, largestRefused] = [0, 4, 8, 12].map((offset) => this.word(first + offset));
    return { peakLive, highestBreak, largestRefused };
  }

  read() {
    if (!this.memory || !this.isKnown) return null;
    this.look();
    const { dataEnd, initialised, sawNoMemory } = this;
    const heap = this.showsData ? Math.max(this.heap, dataEnd) : null;
    return { heap, stack: this.peakStack(), dataEnd, initialised, sawNoMemory, tally: this.tally() };
  }
}
