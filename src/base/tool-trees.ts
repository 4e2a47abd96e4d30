const REGENERATED =
  /\/(node_modules|\.venv|venv|__pycache__|\.\w+_cache|\.cache|\.tox|\.gradle|\.next|dist|build|out|target|coverage|vendor)(?=\/|$)|^\/scratch(?=\/)/;

/** The outermost tree around a path that tools empty and refill as a matter of course, if there is one. */
export function regeneratedTreeOf(path: string): string | undefined {
  const found = REGENERATED.exec(path);
  return found ? path.slice(0, found.index + found[0].length) : undefined;
}
