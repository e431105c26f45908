import { print } from '../../../base/process.js';
import { jsonSchema } from '../../settings/parse.js';

export default function schema(): Promise<void> {
  return print(`${JSON.stringify(jsonSchema(), null, 2)}\n`);
}
