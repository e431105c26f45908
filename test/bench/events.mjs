// A shop's page views, as a tracker sends them, and the same events in other formats. The seed is fixed.

const USERS = 500_000;
const ITEMS = 100_000;
const START = Date.UTC(2024, 2, 1);
const COUNTRIES = ['US', 'DE', 'GB', 'FR', 'BR', 'IN', 'JP', 'NL', 'ES', 'CA', 'PL', 'SE', 'NO', 'MX'];
const CITIES = ['New York', 'London', 'Berlin', 'Paris', 'São Paulo', 'Mumbai', 'Toronto', 'München', 'Oslo', '東京'];
const SYSTEMS = ['Android', 'iOS', 'Windows', 'macOS', 'Linux'];
const VERSIONS = ['17.4', '14', '16.7.2', '10.0', '13', '17.10', '12.1'];
const SECTIONS = ['shoes', 'home-and-garden', 'electronics', 'books', 'toys', 'sports', 'beauty', 'groceries'];
const REFERRERS = ['https://www.google.com/', 'https://news.example.org/today', 'app://mail', 'search "red shoes"'];
const TAGS = ['sale', 'new', 'eco', 'gift', 'bestseller', 'free-shipping', 'outlet', 'premium', 'kids', 'bundle'];

/** Returns a generator of numbers from 0 up to 1 (xorshift32). */
export function seededRandom(seed) {
  let state = seed;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

/** Picks an index whose chance falls as one over its rank, so that there are a few frequent values and a long tail. */
export const skewedIndex = (random, count) => Math.floor((count + 1) ** random()) - 1;

const scrambled = (index) => Math.imul(index + 1, 0x9e3779b1) >>> 0;
const hex = (index) => scrambled(index).toString(16).padStart(8, '0');
/** A fixed effect on the label, from -0.5 to 0.5. */
export const effectOf = (index) => scrambled(index) / 2 ** 32 - 0.5;

/** Yields events. Some lack a key or have a null, and one in ten has its keys in another order. */
export function* events(count) {
  const random = seededRandom(2024);
  const pick = (list) => list[skewedIndex(random, list.length)];
  for (let index = 0; index < count; index++) {
    const userIndex = skewedIndex(random, USERS);
    const itemIndex = skewedIndex(random, ITEMS);
    const section = SECTIONS[itemIndex % SECTIONS.length];
    const ts = new Date(START + index * 600 + Math.floor(random() * 600)).toISOString();
    const user = {
      id: `u-${hex(userIndex)}`,
      age: userIndex % 9 === 4 ? null : 18 + (scrambled(userIndex) % 60),
      country: COUNTRIES[userIndex % COUNTRIES.length],
      city: pick(CITIES),
      visits: skewedIndex(random, 400),
    };
    const device = { os: pick(SYSTEMS), version: pick(VERSIONS), mobile: random() < 0.6 };
    const page = {
      path: `/shop/${section}/product-${itemIndex}`,
      referrer: random() < 0.4 ? pick(REFERRERS) : undefined,
      position: 1 + skewedIndex(random, 30),
      dwell: Math.round(-20_000 * Math.log(1 - random())) / 1000,
    };
    const item = {
      id: 100_000 + (scrambled(itemIndex) % 900_000),
      section,
      price: (99 + (scrambled(itemIndex) % 30_000)) / 100,
      // A model's output has all the digits of a double.
      score: random(),
    };
    const tags = [...new Set(Array.from({ length: Math.floor(random() * 7) }, () => pick(TAGS)))];
    const session = `${hex(userIndex)}-${hex(index >> 12)}`;
    const margin = effectOf(userIndex) + 2 * effectOf(itemIndex) + item.score - 0.3 * Math.log(page.position) - 1.5;
    const label = Number(random() < 1 / (1 + Math.exp(-margin)));
    if (random() < 0.1) yield { label, session, ts, item, page, user, device, tags };
    else yield { ts, session, user, device, page, item, tags, label };
  }
}

const word = (text) => text.replace(/[\s:|]/g, '_');
const logarithm = (value) => Math.log1p(value).toFixed(4);

/** VW reads no times and scales no numbers, so this does what its users do beforehand. */
export function eventAsVw({ label, ts, session, user, device, page, item, tags }) {
  const time = new Date(ts);
  const age = user.age === null ? '' : ` age:${user.age / 100}`;
  const referrer = page.referrer ? ` referrer=${word(page.referrer)}` : '';
  return [
    label ? 1 : -1,
    `|context hour=${time.getUTCHours()} weekday=${time.getUTCDay()} session=${session}`,
    `|user id=${user.id}${age} country=${user.country} city=${word(user.city)} visits:${logarithm(user.visits)}`,
    `|device os=${device.os} version=${device.version} mobile=${device.mobile}`,
    `|page path=${page.path}${referrer} position:${logarithm(page.position)} dwell:${logarithm(page.dwell)}`,
    `|item id=${item.id} section=${item.section} price:${logarithm(item.price)} score:${item.score.toFixed(6)}`,
    ['|tags', ...tags].join(' '),
  ].join(' ');
}

export const EVENT_HEADER =
  'label,ts,session,user_id,age,country,city,visits,os,version,mobile,path,referrer,position,dwell,item_id,section,price,score,tags';

/** Quotes all text, as R and many databases do. */
export function eventAsCsv({ label, ts, session, user, device, page, item, tags }) {
  const values = [label, ts, session, ...[user, device, page, item].flatMap(Object.values), tags.join(', ')];
  return values.map((value) => (typeof value === 'string' ? `"${value.replaceAll('"', '""')}"` : value)).join(',');
}
