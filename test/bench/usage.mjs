// What a running process has used, from Linux's /proc.
import { readFileSync } from 'node:fs';

const TICKS_A_SECOND = 100;

/** Of the whole process, or of one of its threads. */
export function cpuSeconds(pid, thread) {
  const stat = readFileSync(thread ? `/proc/${pid}/task/${thread}/stat` : `/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat
    .slice(stat.lastIndexOf(') ') + 2)
    .split(' ')
    .slice(11, 13);
  return (Number(user) + Number(system)) / TICKS_A_SECOND;
}

/** Bytes read and written, less those that went to a disk. */
export function bytesMoved(pid) {
  const text = readFileSync(`/proc/${pid}/io`, 'utf8');
  const field = (name) => Number(new RegExp(`^${name}: (\\d+)`, 'm').exec(text)[1]);
  return field('rchar') + field('wchar') - field('write_bytes');
}
