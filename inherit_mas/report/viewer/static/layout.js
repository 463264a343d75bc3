// Laying a graph out in layers. An edge that skips a layer gets a lane of its own there, and bends only
// between layers, so no edge can cross a node.

const SWEEPS = 4;
const LANE = 2;

/**
 * `keys` are in an order in which every edge {from, to} points forward. `size` is {along, across, gap, space, most}:
 * a node's extent along and across the flow, the room between layers and between neighbours, and the most nodes in a layer.
 * Gives each node's corner and each edge's points, as [along, across].
 */
function layOut(keys, edges, size) {
  // Each node stands as late as it can, next to its first reader.
  const height = new Map();
  for (const key of keys.toReversed()) {
    let own = Math.max(0, ...edges.filter((e) => e.from === key).map((e) => height.get(e.to) + 1));
    while ([...height.values()].filter((other) => other === own).length >= (size.most ?? Infinity)) own++;
    height.set(key, own);
  }
  const depth = Math.max(...height.values());
  const layers = Array.from({ length: depth + 1 }, () => []);
  const slot = (layer, extent) => {
    const made = { layer, extent, before: [], after: [] };
    layers[layer].push(made);
    return made;
  };
  const slots = new Map(keys.map((key) => [key, slot(depth - height.get(key), size.across)]));
  const chains = edges.map(({ from, to }) => {
    const chain = [slots.get(from)];
    while (chain.at(-1).layer + 1 < slots.get(to).layer) chain.push(slot(chain.at(-1).layer + 1, LANE));
    chain.push(slots.get(to));
    chain.slice(1).forEach((next, index) => (chain[index].after.push(next), next.before.push(chain[index])));
    return chain;
  });

  // Fewer crossings: order each layer by where its neighbours are, and move it towards them.
  layers.forEach((layer) => stack(layer, size.space, 0));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const side = sweep % 2 ? "before" : "after";
    for (const layer of sweep % 2 ? layers : layers.toReversed()) {
      for (const s of layer) s.wish = s[side].length ? sum(s[side], (other) => other.middle) / s[side].length : s.middle;
      layer.sort((a, b) => a.wish - b.wish);
      stack(layer, size.space, sum(layer, (s) => s.wish) / layer.length);
    }
  }

  const all = layers.flat();
  const least = Math.min(...all.map((s) => s.middle - s.extent / 2));
  all.forEach((s) => (s.middle -= least));
  const start = (s) => s.layer * (size.along + size.gap);
  // Edges meet a node side by side, in the order of their other ends.
  const port = (s, side, other) => {
    const peers = s[side].toSorted((a, b) => a.middle - b.middle);
    return s.middle + (peers.indexOf(other) - (peers.length - 1) / 2) * Math.min(12, (s.extent - LANE) / peers.length);
  };
  return {
    extent: [start({ layer: depth }) + size.along, Math.max(...all.map((s) => s.middle + s.extent / 2))],
    corners: new Map([...slots].map(([key, s]) => [key, [start(s), s.middle - s.extent / 2]])),
    // Points alternate: leave a layer, enter the next.
    routes: chains.map((chain) =>
      chain.slice(1).flatMap((next, index) => [
        [start(chain[index]) + size.along, port(chain[index], "after", next)],
        [start(next), port(next, "before", chain[index])],
      ])),
  };
}

/** Put a layer's slots next to each other, with their mean position at `middle`. */
function stack(layer, space, middle) {
  let edge = 0;
  for (const s of layer) [s.middle, edge] = [edge + s.extent / 2, edge + s.extent + space];
  const shift = middle - sum(layer, (s) => s.middle) / layer.length;
  layer.forEach((s) => (s.middle += shift));
}
