// A chart of stacked columns.

import { h } from "../dom.js";
import { percent, sum } from "../format.js";

export const COLOURS = 6;
const MOST_LABELS = 6;

/** A column is `{label, values}`, with one value for each name in `series`. */
export function chart({ title, series, columns, format }) {
  const top = roundUp(Math.max(...columns.map(({ values }) => sum(values))));
  const every = columns.length <= 10 ? 1 : Math.ceil(columns.length / MOST_LABELS);
  const colour = (index) => ({ "--colour": `var(--series-${index})` });

  function column({ label, values }, position) {
    const parts = values.flatMap((value, index) => (value ? [`${series[index]} ${format(value)}`] : []));
    const text = `${label}: ${parts.join(", ") || "none"}`;
    return h(".column", { role: "img", "aria-label": text, title: text },
      values.map((value, index) => h("i", { style: { height: percent(value / top), ...colour(index) } })),
      position % every === Math.floor(every / 2) && h("span", label));
  }

  return h("figure.chart", { "aria-label": title },
    h(".scale", [top, top / 2, 0].map((value) => h("span", format(value)))),
    h(".plot", columns.map(column)),
    series.length > 1 && h(".legend", series.map((name, index) => h("span", { style: colour(index) }, h("i"), name))));
}

/** The next round number whose half is round too. */
function roundUp(value) {
  if (value <= 0) return 2;
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}
