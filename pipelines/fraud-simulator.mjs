// Prints made-up card payments as JSON Lines, in time order: node fraud-simulator.mjs [DAYS] [SEED] > payments.jsonl
//
// A fraudulent payment looks almost ordinary by itself. It stands out only against the history of its card or its
// merchant: thieves pay in bursts, spend more than the owner does, and favour a few merchants for some days.
import { seededRandom } from './seeded-random.mjs';

const [days = 30, seed = 1] = process.argv.slice(2).map(Number);

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const START = Date.UTC(2024, 0, 1);
const CARDS = 3000;
const MERCHANTS = 400;
const SESSIONS_A_DAY = 4000;
const THEFTS_A_DAY = 25;
const COUNTRIES = ['DE', 'FR', 'GB', 'IT', 'NL', 'PL', 'SE', 'ES'];

const { random, below, anyOf, normal } = seededRandom(seed);

const cards = Array.from({ length: CARDS }, (_, index) => ({
  id: `card-${index}`,
  home: anyOf(COUNTRIES),
  usualAmount: 30 * Math.exp(1.2 * normal()),
}));

/** Returns payments that follow each other within minutes. `choose` returns what may differ between them. */
function session(card, start, length, country, choose) {
  let time = start;
  return Array.from({ length }, () => {
    const { merchant, factor, fraud } = choose();
    const amount = Number((card.usualAmount * factor * Math.exp(0.5 * normal())).toFixed(2));
    const type = random() < 0.03 ? 'refund' : 'payment';
    const payment = { ts: Math.round(time), type, card: card.id, merchant: `shop-${merchant}`, country, amount, fraud };
    time += -8 * MINUTE * Math.log(random());
    return payment;
  });
}

function honestSession(start) {
  const card = anyOf(cards);
  const length = random() < 0.15 ? 2 + below(3) : 1;
  const country = random() < 0.1 ? anyOf(COUNTRIES) : card.home;
  return session(card, start, length, country, () => ({ merchant: below(MERCHANTS), factor: 1, fraud: 0 }));
}

function theft(start, favourites) {
  const card = anyOf(cards);
  const country = random() < 0.5 ? anyOf(COUNTRIES) : card.home;
  const choose = () => ({ merchant: random() < 0.4 ? anyOf(favourites) : below(MERCHANTS), factor: 2, fraud: 1 });
  return session(card, start, 1 + below(7), country, choose);
}

const favourites = Array.from({ length: 6 }, () => below(MERCHANTS));
let pending = [];
for (let day = 0; day < days; day++) {
  const midnight = START + day * DAY;
  favourites[day % favourites.length] = below(MERCHANTS);
  for (let count = 0; count < SESSIONS_A_DAY; count++) pending.push(...honestSession(midnight + random() * DAY));
  for (let count = 0; count < THEFTS_A_DAY; count++) pending.push(...theft(midnight + random() * DAY, favourites));
  pending.sort((a, b) => a.ts - b.ts);
  const today = pending.filter(({ ts }) => ts < midnight + DAY);
  pending = pending.slice(today.length);
  console.log(today.map((payment) => JSON.stringify({ ...payment, ts: new Date(payment.ts) })).join('\n'));
}
