import { Api } from './api.js';
import { addBlobRoutes } from './blob-routes.js';
import { addEventRoutes } from './event-routes.js';
import { addExtractRoutes } from './extract-routes.js';
import { addFileRoutes } from './file-routes.js';
import type { Gateway } from './gateway.js';
import { addInjectRoutes } from './inject-routes.js';
import { addLockRoutes } from './lock-routes.js';
import { addMcpRoutes } from './mcp-routes.js';
import { addOpRoutes } from './op-routes.js';
import { addApprovalRoutes, addAuditRoutes, addSnapshotRoutes } from './owner-routes.js';
import { addKeyRoutes, addToolCallRoutes } from './record-routes.js';
import { addServiceRoutes } from './service-routes.js';
import { addTokenRoutes } from './token-routes.js';
import { addUploadRoutes } from './upload-routes.js';
import { addWorkspaceRoutes } from './workspace-routes.js';

const ROUTES: ((api: Api, gateway: Gateway) => void)[] = [
  addServiceRoutes,
  addWorkspaceRoutes,
  addTokenRoutes,
  addFileRoutes,
  addOpRoutes,
  addKeyRoutes,
  addToolCallRoutes,
  addSnapshotRoutes,
  addAuditRoutes,
  addApprovalRoutes,
  addLockRoutes,
  addEventRoutes,
  addMcpRoutes,
  addUploadRoutes,
  addBlobRoutes,
  addInjectRoutes,
  addExtractRoutes,
];

export function buildApi(gateway: Gateway): Api {
  const api = new Api(gateway);
  for (const add of ROUTES) add(api, gateway);
  return api;
}
