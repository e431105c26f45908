// AssemblyScript: these files are compiled to WebAssembly, and their numbers are machine types.
// The kernel allocates nothing. Its host lays out memory, and says here where each array starts.

export let input: usize;
export let nodes: usize;
export let missingLengths: usize;
export let results: usize;

export let starts: usize;
export let labels: usize;
export let weights: usize;
export let offsets: usize;
export let scores: usize;

export let keys: usize;
export let values: usize;
export let fields: usize;
export let ids: usize;

export let slots: usize;
export let entries: usize;
export let states: usize;
export let scales: usize;
export let buckets: usize;
export let order: usize;
export let wireKeys: usize;
export let wireValues: usize;
export let wireCounts: usize;

export function intAt(array: usize, index: i32): i32 {
  return load<i32>(array + ((index as usize) << 2));
}

export function setInt(array: usize, index: i32, value: i32): void {
  store<i32>(array + ((index as usize) << 2), value);
}

export function floatAt(array: usize, index: i32): f32 {
  return load<f32>(array + ((index as usize) << 2));
}

export function setFloat(array: usize, index: i32, value: f32): void {
  store<f32>(array + ((index as usize) << 2), value);
}
