import { card, empty } from "../parts/basics.js";
import { requestCards } from "../parts/requests.js";

export async function approvalsPage() {
  const cards = await requestCards();
  return cards.length ? cards : card("Approvals", null, empty("Nothing waits for you."));
}
