import { HighlightStyle, LanguageDescription, syntaxHighlighting } from '@codemirror/language';
import { languages } from '@codemirror/language-data';
import { MergeView, unifiedMergeView } from '@codemirror/merge';
import { EditorState, type Extension } from '@codemirror/state';
import { EditorView, lineNumbers } from '@codemirror/view';
import { tags } from '@lezer/highlight';
import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useEffect, useRef, useSyncExternalStore } from 'react';

const NARROW = matchMedia('(max-width: 760px)');
const COMPARING = { collapseUnchanged: { margin: 3, minSize: 6 }, diffConfig: { scanLimit: 5000, timeout: 300 } };
const COLOURS = HighlightStyle.define([
  { tag: [tags.keyword, tags.tagName, tags.heading], color: 'var(--keyword)' },
  { tag: [tags.string, tags.regexp, tags.link], color: 'var(--string)' },
  { tag: [tags.number, tags.bool, tags.atom, tags.typeName, tags.attributeName], color: 'var(--modified)' },
  { tag: [tags.function(tags.variableName), tags.propertyName], color: 'var(--accent)' },
  { tag: [tags.comment, tags.meta], color: 'var(--faint)' },
]);
const VIEWER: Extension = [
  EditorView.cspNonce.of(document.querySelector<HTMLElement>('meta[property=csp-nonce]')?.nonce ?? ''),
  EditorState.readOnly.of(true),
  EditorView.lineWrapping,
  lineNumbers(),
  syntaxHighlighting(COLOURS),
];

function watchWidth(onChange: () => void): () => void {
  NARROW.addEventListener('change', onChange);
  return () => NARROW.removeEventListener('change', onChange);
}

async function languageOf(path: string): Promise<Extension> {
  return (await LanguageDescription.matchFilename(languages, path.slice(path.lastIndexOf('/') + 1))?.load()) ?? [];
}

/** Side by side, or in one column on a narrow screen. Only the lines in sight are drawn. */
export default function TextDiff({ path, before, after }: { path: string; before: string; after: string }): ReactNode {
  const holder = useRef<HTMLDivElement>(null);
  const isNarrow = useSyncExternalStore(watchWidth, () => NARROW.matches);
  const { data: language, isPending } = useQuery({
    queryKey: ['language', path],
    queryFn: () => languageOf(path),
    staleTime: 'static',
  });
  useEffect(() => {
    const parent = holder.current;
    if (!parent || isPending) return;
    const extensions = [VIEWER, language ?? []];
    const view = isNarrow
      ? new EditorView({
          parent,
          doc: after,
          extensions: [extensions, unifiedMergeView({ ...COMPARING, original: before, mergeControls: false })],
        })
      : new MergeView({ ...COMPARING, parent, a: { doc: before, extensions }, b: { doc: after, extensions } });
    return () => view.destroy();
  }, [before, after, language, isPending, isNarrow]);
  return <div id="diff" className="scroller" ref={holder} />;
}
