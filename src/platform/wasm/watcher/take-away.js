// Removes the built-ins and web APIs that the device's browser lacks, so that a test for one takes the fallback.
/* exported takeAway */

/**
 * @param {Loose} root The global object.
 * @param {Lacking[]} lacking
 */
function takeAway(root, lacking) {
  const { defineProperty, getOwnPropertyDescriptor, getPrototypeOf } = Object;
  // This does not read the property, which would make node load the code behind it.
  const hasOwn = (/** @type {object} */ holder, /** @type {string} */ key) => ({}).hasOwnProperty.call(holder, key);
  /** @type {Loose} The objects that the tables name, and that are not the globals of those names. */
  const unnamed = {
    TypedArray: getPrototypeOf(Int8Array),
    Iterator: { prototype: getPrototypeOf(getPrototypeOf([].keys())) },
  };
  // The members of these are on the global object itself.
  for (const name of ['Window', 'DedicatedWorkerGlobalScope'].filter((each) => root[each])) {
    unnamed[name] = { prototype: root };
  }

  // Every owner is found before any is gone.
  const places = lacking.map(([name, alias]) => {
    const path = name.replace('#', '.prototype.').split('.');
    const key = String(path.pop());
    const owner = path.reduce((outer, part, index) => (index === 0 && unnamed[part]) || outer?.[part], root);
    return { owner, key, alias };
  });
  for (const { owner, key, alias } of places.filter((place) => place.owner)) {
    const property = alias ? getOwnPropertyDescriptor(owner, key) : undefined;
    if (alias && property && !(alias in owner)) defineProperty(owner, alias, property);
    // A worker has most of its globals on a prototype.
    let holder = owner;
    while (owner === root && holder && !hasOwn(holder, key)) holder = getPrototypeOf(holder);
    if (holder) Reflect.deleteProperty(holder, key);
  }
}
