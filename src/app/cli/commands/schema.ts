import { jsonSchema } from '../../settings/parse.js';
import { print } from '../process.js';

export default function schema(): Promise<void> {
  return print(`${JSON.stringify(jsonSchema(), null, 2)}\n`);
}
