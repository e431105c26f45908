// What a running process has used, from Linux's /proc.
import { readFileSync } from 'node:fs';

const TICKS_A_SECOND = 100;

/** Adds two neighbouring fields of a `stat` file, which hold a user time and a system time. */
function secondsIn(path, field) {
  const stat = readFileSync(path, 'utf8');
  const [user, system] = stat
    .slice(stat.lastIndexOf(') ') + 2)
    .split(' ')
    .slice(field, field + 2);
  return (Number(user) + Number(system)) / TICKS_A_SECOND;
}

/** Of the whole process, or of one of its threads. */
export const cpuSeconds = (pid, thread) =>
  secondsIn(thread ? `/proc/${pid}/task/${thread}/stat` : `/proc/${pid}/stat`, 11);

/** Of this process's children that have ended. */
export const childrenCpuSeconds = () => secondsIn('/proc/self/stat', 13);

/** Bytes read and written, less those that went to a disk. */
export function bytesMoved(pid) {
  const text = readFileSync(`/proc/${pid}/io`, 'utf8');
  const field = (name) => Number(new RegExp(`^${name}: (\\d+)`, 'm').exec(text)[1]);
  return field('rchar') + field('wchar') - field('write_bytes');
}
