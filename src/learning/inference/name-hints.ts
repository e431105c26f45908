const ID_WORD = /\b(id|ids|uid|zip|zipcode|postcode|code|sku)$/;
/** Entities that logs usually identify by a number. */
const ENTITY = /^(user|customer|item|product|movie|ad|advertiser|campaign|publisher|site|app|device|session|ip)(id)?$/;

/** Returns a name as lower-case words with spaces between them, so that `eventTs` and `event_ts` are alike. */
export const wordsOf = (name: string): string =>
  name
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .replace(/[^a-z]+/gi, ' ')
    .trim()
    .toLowerCase();

/** Whether a name is usual for ids. It never decides which features a whole number gets. */
export const mayNameIds = (name: string): boolean => ID_WORD.test(wordsOf(name)) || ENTITY.test(wordsOf(name));
