export type Content =
  | { readonly kind: 'text' | 'symlink'; readonly text: string }
  | { readonly kind: 'image'; readonly url: string }
  | { readonly kind: 'directory' | 'special' | 'binary' | 'huge' | 'lost' };
export type Side = Content & { readonly size: number; readonly mode: number };

export interface Sides {
  readonly before: Side | null;
  readonly after: Side | null;
}

export interface DiffCalls {
  sides(request: { path: string }): Sides;
}
