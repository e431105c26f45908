// Finds the fields of a row's features, for the models that tell fields apart.
import { FEATURE, FIELD } from '../../../learning/assembly/factor-rows';
import { actives, fieldSlots, fields, MAX_FIELD_SLOTS, presentFields } from '../../../records/assembly/memory';

/** The host fills `fieldSlots` with pairs of a column's hash and its number. Number 0 is for all other columns. */
function numberOf(hash: u32): usize {
  let slot = (hash as usize) & (MAX_FIELD_SLOTS - 1);
  while (load<u32>(slot << 3, fieldSlots + 4) && load<u32>(slot << 3, fieldSlots) !== hash)
    slot = (slot + 1) & (MAX_FIELD_SLOTS - 1);
  return load<usize>(slot << 3, fieldSlots + 4);
}

/** This array follows the list of a row's fields. It maps each field's number to its place in that list. */
const PLACES: usize = presentFields + 2 * MAX_FIELD_SLOTS;

/** Lists the fields of the active features, stores each item's place in that list, and returns the number of fields. */
export function listFields(end: usize): usize {
  let count: usize = 0;
  for (let item = actives; item < end; item += 16) {
    const number = inline.always(numberOf(load<u32>(load<usize>(item, FEATURE), fields)));
    let place = load<usize>(number << 2, PLACES);
    if (place >= count || load<usize>(place << 2, presentFields) !== number) {
      place = count++;
      store<usize>(place << 2, number, presentFields);
      store<usize>(number << 2, place, PLACES);
    }
    store<usize>(item, place, FIELD);
  }
  return count;
}
