import { claimId } from '../workspace/catalog/catalog.js';

const QUALITIES = 'bold brisk calm clear cool deep fair fresh keen light mild quick quiet slow warm wide'.split(' ');
const WATERS = 'bay beck brook cove creek delta fjord ford lake marsh pond pool reef river spring weir'.split(' ');
const TRIES_WITHOUT_NUMBER = 8;

/** An unused id that is easy to say and type, such as `calm-brook`; with a number once those run short. */
export function newId(): string {
  const below = (limit: number) => Math.floor(Math.random() * limit);
  for (let tries = 0; ; tries++) {
    const number = tries < TRIES_WITHOUT_NUMBER ? '' : `-${below(tries * tries)}`;
    const id = `${QUALITIES[below(QUALITIES.length)]}-${WATERS[below(WATERS.length)]}${number}`;
    if (claimId(id)) return id;
  }
}
