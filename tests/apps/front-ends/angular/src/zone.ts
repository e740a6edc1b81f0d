import { provideHttpClient, withXhr } from '@angular/common/http';
import { provideZoneChangeDetection } from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { ShopList } from './shop';

bootstrapApplication(ShopList, { providers: [provideZoneChangeDetection(), provideHttpClient(withXhr())] });
