import type { ReactNode } from 'react';
import type { ChangeLine, Objection, Some } from '../../src/server/ui/protocol.js';
import { SomeOf } from '../notices.js';
import { count, printable, printableName } from '../words.js';
import { StatusLetter } from './tree.js';

export function ChangeLines({ list }: { list: Some<ChangeLine> }): ReactNode {
  return (
    <SomeOf list={list}>
      {({ path, status, from, isDirectory, count: amount, replaces }) => (
        <>
          <StatusLetter status={status} />{' '}
          {from !== null && (
            <>
              <code>{printableName(from)}</code> →{' '}
            </>
          )}
          <code>
            {printableName(path)}
            {isDirectory && '/'}
          </code>
          {amount > 1 && <small> {count(amount, 'change')}</small>}
          {replaces && <span className="deleted"> deletes the {replaces} of this name</span>}
        </>
      )}
    </SomeOf>
  );
}

export function Objections({ list }: { list: Some<Objection> }): ReactNode {
  return (
    <SomeOf list={list}>
      {({ path, reason }) => (
        <>
          <code>{printableName(path)}</code> {printable(reason)}
        </>
      )}
    </SomeOf>
  );
}
