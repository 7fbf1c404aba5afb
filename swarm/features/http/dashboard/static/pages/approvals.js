// What waits for a person, and what became of earlier requests.

import { may } from "../api.js";
import { card, choice, empty } from "../parts/basics.js";
import { more } from "../parts/paging.js";
import { requestsOf, settledRow } from "../parts/requests.js";

const PAGE = 25;
const OUTCOMES = ["approved", "denied", "answered", "expired", "withdrawn"];

export async function approvalsPage({ query: { outcome, ...query } }) {
  const limit = Number(query.limit) || PAGE;
  const { cards, settled } = await requestsOf({ outcome, limit });
  const menu = choice("outcome", outcome, [["", "Any outcome"], ...OUTCOMES.map((each) => [each, each])]);
  return [
    cards.length ? cards : card("Approvals", null, empty("Nothing waits for you.")),
    may("dashboard.requests") && card("Settled", menu,
      settled.length ? settled.map(settledRow) : empty("None lately. A run's steps keep its requests for good."),
      settled.length === limit && more("More", { limit: limit + PAGE })),
  ];
}
