import type { Policy } from '../../fs/policy/policy.js';
import { type DocumentKind, readDocument } from './document.js';
import { parsePolicyDocument } from './input.js';

export const POLICY_FILE: DocumentKind = { code: 'bad-policy', name: 'policy', holds: 'policy', mayBePipe: true };

export const readPolicyFile = (file: string): Policy => parsePolicyDocument(readDocument(file, POLICY_FILE));
