// Preact, with templates in place of JSX. An interpolated value is always text, never markup.
import htm from "../vendor/htm.js";
import { Component, h } from "../vendor/preact.js";
import { useLayoutEffect, useState } from "../vendor/preact-hooks.js";

export { h, render } from "../vendor/preact.js";
export * from "../vendor/preact-hooks.js";
export const html = htm.bind(h);

/** A component that is drawn again only when one of its props is another object. */
export const memo = (View) =>
  class extends Component {
    shouldComponentUpdate(next) {
      return Object.keys(next).some((name) => next[name] !== this.props[name]);
    }
    render(props) {
      return h(View, props);
    }
  };

/** A value that all components share. `use()` reads it, and draws again when it changes. */
export function shared(value) {
  const watchers = new Set();
  return {
    get: () => value,
    set(next) {
      value = next;
      for (const watcher of watchers) watcher(next);
    },
    use() {
      const [, show] = useState(value);
      useLayoutEffect(() => {
        watchers.add(show);
        show(value);
        return () => watchers.delete(show);
      }, []);
      return value;
    },
  };
}
