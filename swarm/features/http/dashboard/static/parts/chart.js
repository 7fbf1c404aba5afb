// A chart of stacked columns.

import { h } from "../dom.js";
import { percent, sum } from "../format.js";

export const COLOURS = 7;
const MOST_LABELS = 6;
const FEW_COLUMNS = 10; // so many have room for a label and a figure each

/** A dot in a series' colour: a number below `COLOURS`, or grey for none. */
export const swatch = (colour) => h("i.swatch", { style: paint(colour) });
const paint = (colour) => ({ "--colour": colour === undefined ? "var(--grey)" : `var(--series-${colour})` });

/**
 * A series is `{name, colour}`. A column is `{label, values}`, with one value for each series, and may have an `href`
 * and be `chosen`. The keyboard skips those links, so the page must offer another way to them.
 */
export function chart({ title, series, columns, format }) {
  const top = roundUp(Math.max(...columns.map(({ values }) => sum(values))));
  const every = columns.length <= FEW_COLUMNS ? 1 : Math.ceil(columns.length / MOST_LABELS);

  function column({ label, values, href, chosen }, position) {
    const parts = values.flatMap((value, index) => (value ? [`${series[index].name} ${format(value)}`] : []));
    const text = `${label}: ${parts.join(", ") || "none"}`;
    const link = href && { href, tabindex: -1, "aria-current": chosen && "true" };
    return h(href ? "a.column" : ".column", { role: !href && "img", "aria-label": text, title: text, ...link },
      values.map((value, index) => h("i", { style: { height: percent(value / top), ...paint(series[index].colour) } })),
      every === 1 && sum(values) > 0 && h("b", format(sum(values))),
      position % every === Math.floor(every / 2) && h("span", label));
  }

  return h("figure.chart", { "aria-label": title },
    h(".scale", [top, top / 2, 0].map((value) => h("span", format(value)))),
    h(".plot", columns.map(column)),
    series.length > 1 && h(".legend", series.map(({ name, colour }) => h("span", swatch(colour), name))));
}

/** The next round number whose half is round too. */
function roundUp(value) {
  if (value <= 0) return 2;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}
