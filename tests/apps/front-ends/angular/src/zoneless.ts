import { provideHttpClient } from '@angular/common/http';
import { provideZonelessChangeDetection } from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { ShopList } from './shop';

bootstrapApplication(ShopList, { providers: [provideZonelessChangeDetection(), provideHttpClient()] });
