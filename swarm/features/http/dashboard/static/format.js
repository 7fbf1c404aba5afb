// Numbers and times as people read them. Times are seconds since 1970.

const NONE = "–";
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
let skew = 0;

/** Ages are measured on the daemon's clock, as the browser's may be off. */
export function setClock(time) {
  skew = time - Date.now() / 1000;
}

export const now = () => Date.now() / 1000 + skew;
export const count = (number) => compact.format(number);
export const figure = (number) => number.toLocaleString("en");
export const percent = (share) => `${100 * share}%`;
export const date = (time) => new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
export const plural = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((total, each) => total + (each ?? 0), 0);

/** In the unit of the model's price, which has no currency. */
export function cost(amount) {
  if (amount == null) return NONE;
  return (amount && amount < 0.1 ? small : cents).format(amount);
}

export function bytes(size) {
  const power = [2, 1].find((each) => size >= 1024 ** each);
  return power ? `${Number((size / 1024 ** power).toFixed(1))} ${["kB", "MB"][power - 1]}` : plural(size, "byte");
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(0, seconds) * 1000)} ms`;
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 9.95 ? 1 : 0)} s`;
  const whole = Math.round(seconds);
  const [days, hours, minutes] = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60].map(Math.floor);
  if (days) return `${days} d ${hours} h`;
  return hours ? `${hours} h ${minutes} min` : `${minutes} min ${whole % 60} s`;
}

/** The time of day on the reader's clock, with as much of the date as differs from today's. */
export function clock(time) {
  const [then, today] = [time, now()].map((seconds) => new Date(seconds * 1000));
  const day = then.toDateString() === today.toDateString() ? {} : { month: "short", day: "numeric" };
  const year = then.getFullYear() === today.getFullYear() ? {} : { year: "numeric" };
  return then.toLocaleString([], { ...year, ...day, hour: "numeric", minute: "2-digit" });
}

/** To the second within a minute, and to the minute within a day. */
export function relative(time) {
  const seconds = Math.round(Math.abs(time - now()));
  if (!seconds) return "now";
  const amount = seconds < 60 ? `${seconds} s` : duration(60 * Math.round(seconds / 60)).replace(/ 0 \w+$/, "");
  return time > now() ? `in ${amount}` : `${amount} ago`;
}
