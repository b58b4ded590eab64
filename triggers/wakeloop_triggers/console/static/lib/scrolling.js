import { useEffect } from "./ui.js";

const NEAR_PIXELS = 60;

/** Follows the page as it grows, once the reader has scrolled to its end or from the start. */
export function useStickyBottom(enabled, fromStart) {
  useEffect(() => {
    if (!enabled) return;
    const page = document.documentElement;
    let [sticks, lastY] = [fromStart, scrollY];
    const scrolled = () => {
      const isAtEnd = page.scrollHeight - scrollY - innerHeight < NEAR_PIXELS;
      // The page may have grown since our own scroll, so only a move upwards lets go.
      sticks = isAtEnd ? sticks || scrollY > lastY : sticks && scrollY >= lastY;
      lastY = scrollY;
    };
    const growth = new ResizeObserver(() => sticks && scrollTo(0, page.scrollHeight));
    growth.observe(document.body);
    addEventListener("scroll", scrolled);
    return () => {
      growth.disconnect();
      removeEventListener("scroll", scrolled);
    };
  }, [enabled]);
}
