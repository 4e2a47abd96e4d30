/** A page for each table and index. */
export const EMPTY_WORKSPACE_BYTES = 66 * 16_384;
