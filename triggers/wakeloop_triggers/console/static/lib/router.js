// The page and its filters live in the address's fragment, as in #/runs?status=failed.
import { queryString } from "./api.js";
import { shared } from "./ui.js";

/** The token of a sign-in link, which is taken out of the address and the history at once. */
export const linkedToken = shared(null);
export const route = shared(read());

export const link = (path, query) => `#/${path}${queryString(query)}`;
export const chatLink = ({ agent, session, tenant }) => link("chat", { agent, session, tenant });

export function go(address) {
  location.hash = address;
}

/** This page's address, with some of its filters changed. */
export function here(filters) {
  const { page, id, query } = route.get();
  return link(id ? `${page}/${id}` : page, { ...query, ...filters });
}

/** Changes this page's filters, and adds nothing to the history. */
export function refine(filters) {
  history.replaceState(null, "", here({ cursor: null, ...filters }));
  route.set(read());
}

function read() {
  if (location.hash.startsWith("#token=")) {
    linkedToken.set(
      new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token"),
    );
    history.replaceState(null, "", "#/");
  }
  const [, page, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([\w-]*)[^?]*(.*)/);
  return { page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

addEventListener("hashchange", () => route.set(read()));
