// A node is the kernel's view of a column, a key of a JSON object or a namespace. The host adds one when its own reader
// has met it, so the kernel never decides what a name means.
import { areEqual, padded } from './bytes';
import { NODE_BUCKETS, NODE_BYTES, nodeBuckets, nodes } from './memory';

/**
 * The bytes with which records spell the node follow these fields. The compiler cannot take a field as an argument of
 * `inline.always`, so callers read it into a constant first.
 */
@unmanaged
export class Node {
  /** The column's hash. */
  high: u32;
  low: u32;
  field: u32;
  role: u32;
  flags: u32;
  spellingLength: usize;
  /** The node that came next last time, and the child that came first. Producers usually keep one order. */
  next: Node;
  first: Node;
  parent: Node;
  center: f64;
  inverseScale: f64;
  /** The address of the cross terms that the column matches, as numbers of two bytes. */
  terms: usize;
  termCount: usize;
  nextInBucket: Node;
  /** The host's number for the node. */
  owner: u32;
  /** If a key holds a vector, the address of the node of its first position. The others follow that one. */
  positions: usize;
  /** In that node, the number of the latest record that had the vector. */
  lastRecord: u32;
}

/** Names that were made to collide cannot slow the kernel, because it gives up after this many. */
const MAX_PROBES = 32;

/** The first node stands for none. Its spelling is a line feed and a zero byte, with which no key or name starts. */
export function noNode(): Node {
  return changetype<Node>(nodes);
}

let nodesEnd: usize = 0;
/** This rises whenever the nodes are forgotten, which outdates any address of one. */
export let generation: u32 = 0;

export function spellingOf(node: Node): usize {
  return changetype<usize>(node) + offsetof<Node>();
}

export function isSpelledAt(node: Node, at: usize): bool {
  const length = node.spellingLength;
  return inline.always(areEqual(spellingOf(node), at, length));
}

function bucketOf(parent: Node, start: usize, length: usize): usize {
  let hash = changetype<usize>(parent) as u64;
  for (let at: usize = 0; at < length; at += 16) {
    const bytes = inline.always(padded(start + at, min<usize>(16, length - at)));
    hash = (rotl<u64>(hash, 23) ^ i64x2.extract_lane(bytes, 0)) * 0x2545f4914f6cdd1d;
    hash = (rotl<u64>(hash, 23) ^ i64x2.extract_lane(bytes, 1)) * 0x2545f4914f6cdd1d;
  }
  return nodeBuckets + ((((hash >> 48) as usize) & (NODE_BUCKETS - 1)) << 2);
}

/** Returns the child with this spelling, or `noNode()`. */
export function findChild(parent: Node, start: usize, length: usize): Node {
  let node = load<Node>(inline.always(bucketOf(parent, start, length)));
  for (let probe = 0; probe < MAX_PROBES && changetype<usize>(node); probe++) {
    if (node.parent === parent && node.spellingLength === length && inline.always(isSpelledAt(node, start)))
      return node;
    node = node.nextInBucket;
  }
  return noNode();
}

/** Forgets all nodes. */
export function clearNodes(): void {
  generation++;
  memory.fill(nodeBuckets, 0, 4 * NODE_BUCKETS);
  noNode().spellingLength = 2;
  store<u16>(spellingOf(noNode()), 10);
  nodesEnd = spellingOf(noNode()) + 8;
}

/** Returns a node whose values go to the host, or 0 if there is no room. Only a node with a parent can be found. */
export function addNode(owner: u32, parent: Node, spelling: usize, length: usize): usize {
  const address = (nodesEnd + 7) & ~7;
  if (address + offsetof<Node>() + length > nodes + NODE_BYTES) return 0;
  const node = changetype<Node>(address);
  memory.fill(address, 0, offsetof<Node>());
  memory.copy(spellingOf(node), spelling, length);
  nodesEnd = spellingOf(node) + length;
  node.owner = owner;
  node.spellingLength = length;
  node.next = noNode();
  node.first = noNode();
  node.parent = parent;
  if (changetype<usize>(parent)) {
    const bucket = bucketOf(parent, spelling, length);
    node.nextInBucket = load<Node>(bucket);
    store<Node>(bucket, node);
  }
  return address;
}

/** Makes `node` follow `previous`, or come first in `parent` if `previous` is 0. It is for nodes that have no names. */
export function linkNode(parent: Node, previous: Node, node: Node): void {
  if (changetype<usize>(previous)) previous.next = node;
  else parent.first = node;
}

export function linkPositions(node: Node, first: usize): void {
  node.positions = first;
}

export function addFlags(node: Node, flags: u32): void {
  node.flags |= flags;
}

/** Gives a node its column. `terms` is the address of its cross terms. Without room for those, it stays the host's. */
export function describeNode(
  node: Node,
  role: u32,
  high: u32,
  low: u32,
  field: u32,
  center: f64,
  inverseScale: f64,
  terms: usize,
  termBytes: usize,
): void {
  if (nodesEnd + termBytes > nodes + NODE_BYTES) return;
  node.role = role;
  node.high = high;
  node.low = low;
  node.field = field;
  node.center = center;
  node.inverseScale = inverseScale;
  node.terms = nodesEnd;
  memory.copy(nodesEnd, terms, termBytes);
  nodesEnd += termBytes;
  node.termCount = termBytes / 2;
}
